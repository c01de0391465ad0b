"""Prompts as token ids, the same for every back end."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import transformers
from tokenizers import Tokenizer

from gclr.llm.option_tree import OptionTree
from gclr.llm.prompt import Document, Prompt
from gclr.llm.requests import Choose, RowError, Write
from gclr.llm.spec import ModelSpec

_MESSAGE_SLOT, _REPLY_SLOT = "GCLRMESSAGESLOT", "GCLRREPLYSLOT"
_STOPS = "\n.,;"  # after which an option is over; the first stands for them all


def model_config(spec: ModelSpec) -> Any:
    return transformers.AutoConfig.from_pretrained(spec.name, revision=spec.hub_revision).get_text_config()


class PromptEncoder:
    def __init__(self, tokenizer: Any, context_tokens: int) -> None:
        self.tokenizer, self.context_tokens = tokenizer, context_tokens
        # A copy that knows no control tokens: whatever a document says, it is encoded as ordinary text.
        definition = json.loads(tokenizer.backend_tokenizer.to_str())
        self._plain = Tokenizer.from_str(
            json.dumps(definition | {"added_tokens": [], "truncation": None, "padding": None})
        )
        self._head, self._tail = _chat_frame(tokenizer)
        self._stops = [self._ids(f"word{mark}")[-1] for mark in _STOPS]
        self._stops += [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        self._trees = functools.lru_cache(maxsize=256)(self._tree)

    @classmethod
    def of(cls, spec: ModelSpec) -> "PromptEncoder":
        longest = getattr(model_config(spec), "max_position_embeddings", spec.context_tokens)
        # Mistral's own class, which is the default once vLLM is installed, has no `tokenizers` model inside.
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            spec.name, revision=spec.hub_revision, mistral_format=False
        )
        return cls(tokenizer, min(spec.context_tokens, longest))

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

    def encode_write(self, request: Write) -> list[int]:
        opening = self._ids(request.prompt.reply_opening)
        return self._fit(request.prompt, len(opening) + request.max_tokens) + opening

    def encode_choose(self, request: Choose) -> tuple[list[int], OptionTree]:
        """Options are encoded together with the reply's opening, as the model would meet them."""
        opening = request.prompt.reply_opening.lstrip()
        # What comes before the opening's last line may quote the document, and cannot change the options' tokens.
        tree = self._trees(opening[max(opening.rfind("\n"), 0) :], request.options)
        first = self._option_ids(opening, request.options[0])
        stem = first[: len(first) - len(tree.endings[0])]
        return self._fit(request.prompt, len(stem) + tree.depth + 1) + stem, tree

    def count(self, prompt: Prompt) -> int:
        opening = len(self._ids(prompt.reply_opening))
        return len(self._fit(prompt, opening + 1)) + opening

    def _tree(self, opening: str, options: tuple[str, ...]) -> OptionTree:
        return OptionTree([self._option_ids(opening, option) for option in options], self._stops)

    def _option_ids(self, opening: str, option: str) -> list[int]:
        """The closing newline lets one option be the beginning of another."""
        return self._ids(f"{opening} {option}\n" if opening else f"{option.lstrip()}\n")

    def _ids(self, text: str) -> list[int]:
        return self._plain.encode(text, add_special_tokens=False).ids

    def _fit(self, prompt: Prompt, reply_tokens: int) -> list[int]:
        room = self.context_tokens - reply_tokens - len(self._head) - len(self._tail)
        while (excess := len(message := self._ids(prompt.message)) - room) > 0:
            prompt = self._shorten(prompt, excess)
        return self._head + message + self._tail

    def _shorten(self, prompt: Prompt, excess: int) -> Prompt:
        """Cut the longest documents first, to a common length."""
        offsets = {
            index: self._plain.encode(part.text, add_special_tokens=False).offsets
            for index, part in enumerate(prompt.parts)
            if isinstance(part, Document)
        }
        limit = _common_limit([len(spans) for spans in offsets.values()], excess)
        if limit == 0:
            raise RowError(f"the instructions leave no room for documents in a context of {self.context_tokens} tokens")
        parts = list(prompt.parts)
        for index, spans in offsets.items():
            if isinstance(part := parts[index], Document) and len(spans) > limit:
                parts[index] = Document(part.text[: spans[limit][0]])
        return Prompt(tuple(parts), prompt.reply_opening)


def _common_limit(lengths: Sequence[int], excess: int) -> int:
    limits = range(max(lengths, default=0), 0, -1)
    return next((limit for limit in limits if sum(max(0, length - limit) for length in lengths) >= excess), 0)


def _chat_frame(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The tokens that the chat template puts before and after the user's message."""
    if not tokenizer.chat_template:
        start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        return start, tokenizer.encode("\n\n", add_special_tokens=False)
    chat = [{"role": "user", "content": _MESSAGE_SLOT}, {"role": "assistant", "content": _REPLY_SLOT}]
    options = {"tokenize": False, "enable_thinking": False}
    framed = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True, **options)
    # gpt-oss is left to name its channel, and would begin to think. A finished chat shows the header of a reply.
    before_reply = tokenizer.apply_chat_template(chat, **options).partition(_REPLY_SLOT)[0]
    if before_reply.startswith(framed) and before_reply.removeprefix(framed).strip():
        framed = before_reply
    head, tail = (tokenizer.encode(text, add_special_tokens=False) for text in framed.split(_MESSAGE_SLOT))
    return head, tail
