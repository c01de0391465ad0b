"""A default encoder on a CPU, through CTranslate2. It needs no torch, and a text's vector is the same in any batch."""

import logging
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import ctranslate2
import joblib
import numpy as np
from huggingface_hub.constants import HF_ASSETS_CACHE
from tokenizers import Tokenizer

from gclr.io.arrays import grouped
from gclr.llm.encoder_spec import ENGLISH_ENCODER, INT8_TOKENS, EncoderSpec
from gclr.views.linalg import unit_rows

_BATCH_TOKENS = 256  # a larger batch outgrows a core's cache


class Int8Encoder:
    def __init__(self, spec: EncoderSpec) -> None:
        limit = os.environ.get("OMP_NUM_THREADS", "")  # Ray sets it to a worker's share
        self._threads = max(int(limit), 1) if limit.isdigit() else joblib.cpu_count()
        self._normalises = spec.name == ENGLISH_ENCODER
        arithmetic = "int8" if spec.dtype == "int8" else "float32"
        with _converted(spec) as folder:
            # A batch for each core is quicker than all cores on one.
            self._model = ctranslate2.Encoder(
                str(folder), compute_type=arithmetic, inter_threads=self._threads, intra_threads=1
            )
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(INT8_TOKENS[spec.name])

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """The texts of a batch have one length, so nothing is padded."""
        tokens = [each.ids for each in self._tokenizer.encode_batch_fast([text.strip() for text in texts])]
        batches = [
            batch
            for length, places in grouped(np.array(list(map(len, tokens))))
            for batch in np.array_split(places, min(len(places), math.ceil(len(places) * length / _BATCH_TOKENS)))
        ]

        def means(batch: np.ndarray) -> np.ndarray:
            return np.array(self._model.forward_batch([tokens[at] for at in batch]).last_hidden_state).mean(1)

        with ThreadPoolExecutor(self._threads) as pool:
            vectors = np.vstack(list(pool.map(means, batches)))[np.argsort(np.concatenate(batches))]
        return unit_rows(vectors) if self._normalises else vectors


@contextmanager
def _converted(spec: EncoderSpec) -> Iterator[Path]:
    """Converting takes some seconds, so the result is kept beside the downloaded models."""
    kept = Path(HF_ASSETS_CACHE, "gclr", f"{spec.revision}-ctranslate2-{ctranslate2.__version__}")
    if kept.is_dir():
        yield kept
        return
    from ctranslate2.converters import TransformersConverter
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    # The converter reads a deprecated field, about which users can do nothing.
    logging.getLogger("transformers.configuration_utils").addFilter(lambda note: "torch_dtype" not in str(note.msg))
    with tempfile.TemporaryDirectory() as folder:
        converter = TransformersConverter(spec.name, revision=spec.revision, copy_files=["tokenizer.json"])
        converter.convert(folder, quantization="int8", force=True)
        with suppress(OSError):  # another process was quicker, or the models' folder is read-only
            kept.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=kept.parent) as beside:
                copy = shutil.copytree(folder, Path(beside, "model"))
                copy.chmod(0o755)
                copy.rename(kept)
        yield Path(folder)
