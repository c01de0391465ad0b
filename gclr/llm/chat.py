"""Our two operations as requests for a chat completion. Nobody may open a chat server's reply, or score own words."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from gclr.llm.completion import CallFailed, CutOff
from gclr.llm.patterns import longest_match, resolved, without_patterns
from gclr.llm.requests import Choose, Request, RowError
from gclr.llm.spec import ModelSpec

# Servers read these as the ends of turns, even inside a message. A space after the bracket leaves them text.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|/?think>|[be]os>|(start|end)_of_\w+>)|\[(?=/?(INST|SYSTEM_PROMPT)\])")
_ALTERNATIVES = 20
_WRAPPING_TOKENS = 40  # for the JSON around an answer, a code fence, an empty thought
_THINKING_TOKENS, _MOST_THINKING_TOKENS = 4096, 16_384
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")  # Ollama heeds only the first; OpenAI's thinkers, the second
# The fields that a request can do without, by the words in which servers refuse them.
_OPTIONAL = {
    "logprob": ("logprobs", "top_logprobs"),
    "temperature": ("temperature",),
    "seed": ("seed",),
    "reasoning|think": ("reasoning_effort",),
    "response_format|schema|grammar": ("response_format",),
}
_TOO_MANY_TOKENS = re.compile("too large|context (length|size|window)|max_model_len")
_UNKNOWN_FIELD = re.compile("unsupported|not supported|unrecognized|unknown|not permitted")

Body = dict[str, Any]


@dataclass
class Dialect:
    """What one server and model take, as far as their failures have shown it."""

    spec: ModelSpec
    thinking_tokens: int = 0
    thinks: bool = False
    limit_fields: tuple[str, ...] = _LIMIT_FIELDS
    refused: set[str] = field(default_factory=set)

    @classmethod
    def for_batches(cls, spec: ModelSpec) -> "Dialect":
        """A failure costs a round trip there. Probabilities would swell the results, and thinkers refuse them."""
        return cls(spec, _THINKING_TOKENS, limit_fields=_LIMIT_FIELDS[::-1], refused={*_OPTIONAL["logprob"], "seed"})

    def body(self, request: Request) -> Body:
        schema = {"name": "reply", "strict": True, "schema": _reply_schema(request)}
        fields: Body = {"response_format": {"type": "json_schema", "json_schema": schema}}
        if isinstance(request, Choose):
            fields |= {"temperature": 0, "logprobs": True, "top_logprobs": _ALTERNATIVES}
            answer_tokens = max(len(each.encode()) for each in request.options)
        else:
            fields |= {"temperature": request.temperature, "seed": request.seed}
            answer_tokens = request.max_tokens
        if self.thinks:
            fields["reasoning_effort"] = "low"  # the one value that every provider with this field takes
        users = json.loads(self.spec.request_fields or "{}")
        if not users.keys() & set(_LIMIT_FIELDS):
            limit = next((name for name in self.limit_fields if name not in self.refused), _LIMIT_FIELDS[0])
            fields[limit] = answer_tokens + _WRAPPING_TOKENS + self.thinking_tokens
        fields = {name: value for name, value in fields.items() if name not in self.refused} | users
        asked = {"model": self.spec.name, "messages": [{"role": "user", "content": chat_message(request)}]}
        return asked | {name: value for name, value in fields.items() if value is not None}

    def learn(self, sent: Body, failure: RowError) -> None:
        """It only ever gives way, so trying again with each new body comes to an end."""
        if isinstance(failure, CutOff):
            had_room = written_at_most(sent) > _THINKING_TOKENS
            wanted = _MOST_THINKING_TOKENS if had_room and failure.was_thinking else _THINKING_TOKENS
            self.thinking_tokens, self.thinks = max(self.thinking_tokens, wanted), self.thinks or failure.was_thinking
        elif isinstance(failure, CallFailed) and failure.status in (400, 422):
            said = str(failure).lower()
            if "output limit was reached" in said:
                self.learn(sent, CutOff(was_thinking=True))
            elif _TOO_MANY_TOKENS.search(said):
                self.refused |= set(_LIMIT_FIELDS if self.thinking_tokens else ())  # the context is the limit then
            else:
                self.refused |= {name for words, names in _OPTIONAL.items() if re.search(words, said) for name in names}
                if _UNKNOWN_FIELD.search(said):
                    self.refused |= {name for name in _LIMIT_FIELDS if name in sent and name in said}


def chat_message(request: Request) -> str:
    """It states the form of the reply, since some servers ignore the schema; in words, since an example is copied."""
    message = f"{request.prompt.message}\n\n{request.prompt.reply_opening}".strip()
    if isinstance(request, Choose):
        options = json.dumps(request.options, ensure_ascii=False)
        message += f" …\n\nWhich of these completes the line above? {options}"
        keys = ['"answer"']
    else:
        keys = _keys(request.schema, request.schema)
    message += f"\nReply with only a JSON object that has the key {' and the key '.join(keys)}."
    return _CONTROL_TOKEN.sub(r"\g<0> ", message)


def _keys(field: dict[str, Any], root: dict[str, Any]) -> list[str]:
    def form(own: dict[str, Any]) -> str:
        if "items" not in own:
            return f" (up to {most} characters)" if (most := longest_match(own)) else ""
        item = resolved(own["items"], root)
        return f" (a list of {item['type']}s{' with ' + ', '.join(_keys(item, root)) if 'properties' in item else ''})"

    return [f'"{name}"{form(own)}' for name, own in field["properties"].items()]


def written_at_most(body: Body) -> int:
    return next((body[name] for name in _LIMIT_FIELDS if name in body), _MOST_THINKING_TOKENS)


def _reply_schema(request: Request) -> dict[str, Any]:
    if not isinstance(request, Choose):
        return without_patterns(request.schema)
    answer = {"type": "string", "enum": list(request.options)}
    return {"type": "object", "properties": {"answer": answer}, "required": ["answer"], "additionalProperties": False}
