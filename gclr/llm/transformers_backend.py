"""The transformers back end: batches on any device, computing the prompts' shared beginning once."""

import asyncio
import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import llguidance
import llguidance.hf
import torch
import transformers

from gclr.errors import GclrError
from gclr.llm.option_tree import shared_prefix
from gclr.llm.packing import Choice, ForkScores, can_pack, packs, score_pack, score_plainly
from gclr.llm.requests import Choose, Reply, Request, RowError, Write
from gclr.llm.spec import ModelSpec
from gclr.llm.tokens import PromptEncoder
from gclr.views.hardware import best_device

_BATCH_TOKENS = 4096  # rows × length; bounds the KV cache of a batch that writes
_CPU_PACK_TOKENS, _GPU_PACK_TOKENS = 320, 2048  # about where their matrix products reach full speed
_JSON_LAYOUT: "llguidance._lib.JsonCompileOptions" = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
}
warnings.filterwarnings("ignore", "`past_key_values` is deprecated")  # until transformers 5.40, which we do not allow


class TransformersBackend:
    def __init__(self, spec: ModelSpec) -> None:
        transformers.logging.disable_progress_bar()
        self._encoder = PromptEncoder.of(spec)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            spec.name, revision=spec.hub_revision, dtype=spec.dtype
        )
        self.model = model.to(best_device()).eval()
        config = model.config.get_text_config()
        if others := set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
            raise GclrError(f"its {min(others)} layers have no KV cache to share; use the vllm back end")
        tokenizer = self._encoder.tokenizer  # Gemma 3's has a token that its smaller models lack
        self._vocabulary = llguidance.hf.from_tokenizer(tokenizer, n_vocab=max(config.vocab_size, len(tokenizer)))
        self._prefix: tuple[list[int], transformers.DynamicCache] | None = None
        self._one_batch_at_a_time = threading.Lock()

    async def answer(self, requests: Sequence[Request]) -> list[Reply]:
        # In a thread, so that the replica can answer health checks meanwhile.
        return await asyncio.to_thread(self.answer_now, requests)

    async def check_health(self) -> None:
        """The model lives in this process: if the process answers, it is well."""

    def close(self) -> None:
        self._prefix = None

    def answer_now(self, requests: Sequence[Request]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        choices: dict[int, Choice] = {}
        writings: dict[int, tuple[list[int], Write]] = {}
        for row, request in enumerate(requests):
            try:
                if isinstance(request, Choose):
                    choices[row] = self._encoder.encode_choose(request)
                else:
                    writings[row] = (self._encoder.encode_write(request), request)
            except RowError as error:
                replies[row] = Reply(error=str(error))
        with self._one_batch_at_a_time, torch.inference_mode():
            replies.update(zip(choices, self._choose(list(choices.values())), strict=True))
            shared = shared_prefix([tokens[:-1] for tokens, _ in writings.values()])
            for rows in _batches({row: len(tokens) + write.max_tokens for row, (tokens, write) in writings.items()}):
                replies.update(zip(rows, self._write([writings[row] for row in rows], shared), strict=True))
        return [replies[row] for row in range(len(requests))]

    def _choose(self, choices: Sequence[Choice]) -> Iterator[Reply]:
        if not can_pack(self.model):
            yield from (_scored(choice, score_plainly(self.model, choice), 0) for choice in choices)
            return
        shared = shared_prefix([tokens[:-1] for tokens, _ in choices])
        most_tokens = _CPU_PACK_TOKENS if self.model.device.type == "cpu" else _GPU_PACK_TOKENS
        for pack in packs(choices, len(shared), most_tokens):
            cache, reused = self._having_read(shared)
            for row, (choice, scores) in enumerate(zip(pack, score_pack(self.model, cache, pack), strict=True)):
                yield _scored(choice, scores, len(shared) if row else reused)

    def _write(self, writings: Sequence[tuple[list[int], Write]], shared: list[int]) -> list[Reply]:
        writers = [_Writer(self._vocabulary, request) for _, request in writings]
        active = list(writers)
        cache, reused = self._having_read(shared)
        cache.batch_repeat_interleave(len(writers))
        batch = _Batch(self.model, cache, torch.ones(len(writers), len(shared)))
        unread = [tokens[len(shared) :] for tokens, _ in writings]
        while active:
            logits = batch.feed(unread).cpu()
            unread = [[writer.next_token(row)] for writer, row in zip(active, logits, strict=True)]
            going = [row for row, writer in enumerate(active) if not writer.finished]
            if len(going) < len(active):
                batch.keep(going)
                active, unread = [active[row] for row in going], [unread[row] for row in going]
        return [
            replace(writer.reply(), prompt_tokens=len(tokens), prefix_cached_tokens=len(shared) if row else reused)
            for row, (writer, (tokens, _)) in enumerate(zip(writers, writings, strict=True))
        ]

    def _having_read(self, shared: list[int]) -> tuple[transformers.DynamicCache, int]:
        """A cache of these tokens for the caller to use up, and how many of them did not have to be computed."""
        reused = len(shared)
        if self._prefix is None or self._prefix[0] != shared:
            first = _Batch(self.model, transformers.DynamicCache(), torch.ones(1, 0))
            if shared:
                first.feed([shared])
            self._prefix, reused = (shared, first.cache), 0
        return transformers.DynamicCache([(keys, values) for keys, values, *_ in self._prefix[1]]), reused


class _Batch:
    """Rows of tokens that the model has read. Padding sits wherever a row fell short, masked out."""

    def __init__(
        self, model: transformers.PreTrainedModel, cache: transformers.DynamicCache, mask: torch.Tensor
    ) -> None:
        self.model, self.cache, self._mask = model, cache, mask.to(model.device, torch.long)

    def feed(self, rows: Sequence[list[int]]) -> torch.Tensor:
        """Read more tokens in each row, and return the logits of the next one."""
        width = max(map(len, rows))
        tokens = torch.tensor([[0] * (width - len(row)) + row for row in rows], device=self.model.device)
        real = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=self.model.device)
        self._mask = torch.cat([self._mask, real], dim=1)
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -width:]
        output = self.model(
            input_ids=tokens,
            attention_mask=self._mask,
            position_ids=positions,
            past_key_values=self.cache,
            use_cache=True,
            logits_to_keep=1,
        )
        return output.logits[:, -1].float()

    def keep(self, rows: list[int]) -> None:
        kept = torch.tensor(rows, dtype=torch.long, device=self.model.device)
        self.cache.batch_select_indices(kept)
        self._mask = self._mask[kept]


class _Writer:
    """One reply, decoded under its JSON schema."""

    def __init__(self, vocabulary: llguidance.LLTokenizer, request: Write) -> None:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(request.schema, defaults=_JSON_LAYOUT)
        self._matcher = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        self._vocabulary, self._request = vocabulary, request
        self._generator = torch.Generator().manual_seed(request.seed)
        self._tokens: list[int] = []

    @property
    def finished(self) -> bool:
        return self._matcher.is_stopped() or len(self._tokens) >= self._request.max_tokens

    def next_token(self, logits: torch.Tensor) -> int:
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
        if self._request.temperature > 0:
            weights = (logits / self._request.temperature).softmax(0)
            token = int(torch.multinomial(weights, 1, generator=self._generator))
        else:
            token = int(logits.argmax())
        self._matcher.consume_token(token)
        self._tokens.append(token)
        return token

    def reply(self) -> Reply:
        if self._matcher.is_error():
            return Reply(error=self._matcher.get_error(), output_tokens=len(self._tokens))
        if not self._matcher.is_accepting():
            return Reply(error="the reply was cut off", output_tokens=len(self._tokens))
        return Reply(self._vocabulary.decode_str(self._tokens), output_tokens=len(self._tokens))


def _scored(choice: Choice, scores: ForkScores, reused: int) -> Reply:
    tokens, tree = choice
    try:
        return Reply(tree.log_probabilities(scores), prompt_tokens=len(tokens), prefix_cached_tokens=reused)
    except RowError as error:
        return Reply(error=str(error), prompt_tokens=len(tokens), prefix_cached_tokens=reused)


def _batches(lengths: dict[int, int]) -> Iterator[list[int]]:
    """Rows of similar length, so that little is spent on padding."""
    batch: list[int] = []
    for row in sorted(lengths, key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[row] > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch
