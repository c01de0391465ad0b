"""Packed scoring against plain forward passes, on tiny random models of several architectures."""

import numpy as np
import pytest
import torch
import transformers

from gclr.llm.option_tree import OptionTree
from gclr.llm.packing import can_pack, packs, score_pack, score_plainly

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.3,
}
GROUPED = SIZES | {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
CONFIGS = {
    "llama": GROUPED,
    "qwen3": GROUPED,
    "gpt2": SIZES,
    "mistral": GROUPED | {"sliding_window": 6},
    "gemma3_text": GROUPED | {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]},
}


def tiny_model(kind, **config):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **config)).eval()


def random_choices(shared):
    random = np.random.default_rng(shared)
    beginning = random.integers(50, size=shared).tolist()
    return [
        (
            beginning + random.integers(50, size=length).tolist(),
            OptionTree(np.unique(random.integers(3, size=(6, 4)), axis=0).tolist()),
        )
        for length in (1, 12, 5, 9)
    ]


@pytest.mark.parametrize("shared", [0, 9])
@pytest.mark.parametrize("kind", CONFIGS)
@torch.inference_mode()
def test_a_pack_scores_as_each_prompt_does_alone(kind, shared):
    model, choices, cache = tiny_model(kind, **CONFIGS[kind]), random_choices(shared), transformers.DynamicCache()
    assert can_pack(model)
    assert max(tree.depth for _, tree in choices) > 1
    if shared:
        model(torch.tensor([choices[0][0][:shared]]), past_key_values=cache)
    for choice, packed in zip(choices, score_pack(model, cache, choices), strict=True):
        alone = score_plainly(model, choice)
        assert packed.keys() == alone.keys()
        for path in alone:
            np.testing.assert_allclose(packed[path], alone[path], atol=1e-4)


@pytest.mark.parametrize("kind", ["bloom", "mpt"])
def test_models_that_ignore_positions_are_scored_plainly(kind):
    model = tiny_model(kind, **SIZES)
    assert not can_pack(model)
    expected = model(torch.tensor([[4, 5, 1]])).logits[0, -1, [2, 3]].tolist()
    assert score_plainly(model, ([4, 5], OptionTree([[0], [1, 2], [1, 3]])))[1,] == pytest.approx(expected, abs=1e-5)


def test_packs_keep_the_order_and_give_a_long_prompt_its_own():
    choices = [([7] * length, OptionTree([[1], [2]])) for length in (5, 6, 30, 4, 4)]
    assert [[len(tokens) for tokens, _ in pack] for pack in packs(choices, 2, 8)] == [[5, 6], [30], [4, 4]]
