"""Any encoder, on any device, through sentence-transformers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers import logging

from gclr.llm.encoder_spec import EncoderSpec
from gclr.views.hardware import best_device, has_bfloat16

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 768, 16_384  # on a CPU, a larger batch outgrows its caches and is slower


class TorchEncoder:
    def __init__(self, spec: EncoderSpec) -> None:
        """float16 is never used: some encoders overflow in it."""
        logging.disable_progress_bar()
        self._model = SentenceTransformer(
            spec.name,
            revision=None if Path(spec.name).is_dir() else spec.revision,
            device=str(best_device()),
            model_kwargs={"dtype": getattr(torch, spec.dtype) if has_bfloat16() else torch.float32},
        )

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """The library would batch by characters, which leaves a third of a batch of titles as padding."""
        model = self._model
        lengths = np.minimum(
            [len(model.tokenizer.encode(text, verbose=False)) for text in texts], model.max_seq_length or np.inf
        )
        batches = _batches(lengths, _CPU_BATCH_TOKENS if model.device.type == "cpu" else _GPU_BATCH_TOKENS)
        vectors = [
            model.encode(
                [texts[at] for at in batch], batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
            )
            for batch in batches
        ]
        return torch.cat(vectors).float().cpu().numpy()[np.argsort(np.concatenate(batches))]


def _batches(lengths: np.ndarray, most_tokens: int) -> list[np.ndarray]:
    """Positions of like length, longest first."""
    waiting, batches = np.argsort(-lengths, kind="stable"), []
    while len(waiting):
        batch, waiting = np.split(waiting, [max(1, int(most_tokens // max(lengths[waiting[0]], 1)))])
        batches.append(batch)
    return batches
