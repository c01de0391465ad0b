"""Our two operations as chat messages. A chat server lets nobody open its reply, or score words of their own."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gclr.llm.requests import Choose, Request, RowError

# Servers read these as the ends of turns, even inside a message. A space after the bracket leaves them text.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|/?think>|[be]os>|(start|end)_of_\w+>)|\[(?=/?(INST|SYSTEM_PROMPT)\])")
_UNSEEN = 1e-6  # for an option that was not among the tokens that the server listed
_RULED_OUT = -1e4  # a probability of exactly 0, which marks an answer that came without probabilities


def chat_message(request: Request) -> str:
    message = f"{request.prompt.message}\n\n{request.prompt.reply_opening}".strip()
    if isinstance(request, Choose):
        options = json.dumps(request.options, ensure_ascii=False)
        message += f" …\n\nWhich of these completes the line above? {options}\nReply in JSON with your answer."
    return _CONTROL_TOKEN.sub(r"\g<0> ", message)


def reply_schema(request: Request) -> dict[str, Any]:
    if not isinstance(request, Choose):
        return request.schema
    answer = {"type": "string", "enum": list(request.options)}
    return {"type": "object", "properties": {"answer": answer}, "required": ["answer"], "additionalProperties": False}


def option_log_probabilities(options: Sequence[str], reply: str, tokens: Sequence[Any] | None) -> list[float]:
    """Follow the reply token by token. Where another token would have led to other options, they share its chance."""
    try:
        chosen = options.index(json.loads(reply)["answer"])
    except (ValueError, LookupError, TypeError):
        raise RowError("the reply names none of the options") from None
    whole = b"".join(map(_bytes, tokens or ()))
    endings = [json.dumps(option, ensure_ascii=False).encode()[1:] for option in options]
    if (start := whole.rfind(b'"' + endings[chosen]) + 1) == 0:
        return [0.0 if at == chosen else _RULED_OUT for at in range(len(options))]
    forms, shares, left, written = [whole[:start] + ending for ending in endings], np.zeros(len(options)), 1.0, b""

    def reached(text: bytes) -> list[int]:
        return [at for at, form in enumerate(forms) if form.startswith(text) or text.startswith(form)]

    for token in tokens or ():
        if len(written + _bytes(token)) > start and len(reached(written)) > 1:
            others = {_bytes(each): math.exp(each.logprob) for each in token.top_logprobs or ()}
            others.pop(_bytes(token), None)
            ways = [(reached(written + text), chance) for text, chance in others.items() if len(written + text) > start]
            own = max(math.exp(token.logprob), 1e-30)
            total = own + sum(chance for places, chance in ways if places)
            for places, chance in ways:
                shares[places] += left * chance / total / max(len(places), 1)
            left *= own / total
        written += _bytes(token)
    shares[chosen] += left
    return np.log((shares + _UNSEEN) / (shares + _UNSEEN).sum()).tolist()


def stated_confidence(confidence: np.ndarray, endpoint: str | None) -> np.ndarray:
    """NaN where an endpoint gave an answer without probabilities."""
    return np.where((confidence >= 1) & (endpoint is not None), np.nan, confidence)


def _bytes(token: Any) -> bytes:
    return bytes(token.bytes) if token.bytes else token.token.encode()
