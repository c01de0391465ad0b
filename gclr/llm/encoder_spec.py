"""Everything that decides an encoder's vectors, settled without loading it."""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from gclr.llm.hub import resolve_model
from gclr.settings.method import METHOD
from gclr.views.hardware import has_bfloat16, has_cuda

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The encoders that are known to lose nothing in int8, and the tokens that they read. Both take the mean of those.
INT8_TOKENS = {ENGLISH_ENCODER: 256, MULTILINGUAL_ENCODER: 128}
# These families were trained with a word for the task before each text, and their files do not say so.
_PREFIXES = {r"\be5-(small|base|large)(?!.*instruct)": "query: ", "nomic-embed-text|modernbert-embed": "clustering: "}


@dataclass(frozen=True)
class EncoderSpec:
    name: str
    revision: str
    dtype: str
    prefix: str = ""  # before every text
    piece_bytes: int = 0  # a longer text is the mean of some pieces; with 0, as up to format 3, only its opening

    @property
    def is_quantised(self) -> bool:
        return self.dtype in ("int8", "int8 weights")

    def for_classes(self) -> "EncoderSpec":
        """The rounding of a class's vector would shift every document's score, so those few are computed in floats."""
        return replace(self, dtype="int8 weights") if self.is_quantised else self


def resolve_encoder(name: str, on_gpu: bool, may_be_int8: bool = True) -> EncoderSpec:
    if "/" not in name and not Path(name).is_dir():
        name = f"sentence-transformers/{name}"  # as that library reads a bare name
    name, revision = resolve_model(name, "encoder")
    if may_be_int8 and name in INT8_TOKENS and not on_gpu and sys.platform == "linux":
        dtype = "int8"
    else:  # a driver without a GPU cannot ask its workers' GPUs what they support; one that lacks bfloat16 uses float32
        dtype = "bfloat16" if has_bfloat16() or (on_gpu and not has_cuda()) else "float32"
    prefix = next((prefix for family, prefix in _PREFIXES.items() if re.search(family, Path(name).name.lower())), "")
    piece_bytes = METHOD.piece_bytes // (2 if name == MULTILINGUAL_ENCODER else 1)  # it reads half as many tokens
    return EncoderSpec(name, revision, dtype, prefix, piece_bytes)
