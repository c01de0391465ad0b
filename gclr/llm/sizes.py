"""A model's memory, from its configuration alone."""

import torch
import transformers

from gclr.llm.spec import ModelSpec
from gclr.llm.tokens import model_config


def model_sizes(spec: ModelSpec) -> tuple[int, int]:
    """The bytes of its weights, and of the key-value cache of one token."""
    config = model_config(spec)
    with torch.device("meta"):
        parameters = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    width = 4 if spec.dtype == "float32" else 2
    return width * parameters, width * 2 * config.num_hidden_layers * heads * head_width
