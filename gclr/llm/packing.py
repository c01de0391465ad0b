"""Score many prompts in one forward pass: their tokens in a single row, and a mask that keeps them apart.

Nothing is padded, the shared beginning is stored once, and each fork of the options costs only its own tokens.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from gclr.llm.option_tree import OptionTree, TokenPath

Choice = tuple[list[int], OptionTree]
ForkScores = dict[TokenPath, list[float]]


def can_pack(model: transformers.PreTrainedModel) -> bool:
    """Older architectures take a token's position from its place in the row, whatever they are told."""
    return model.is_backend_compatible()


def packs(choices: Sequence[Choice], shared: int, most_tokens: int) -> Iterator[list[Choice]]:
    """Runs of choices, in order. Attention grows with the square of a pack's length."""
    pack: list[Choice] = []
    size = 0
    for tokens, tree in choices:
        own = len(tokens) - shared + sum(map(len, tree.forks))
        if pack and size + own > most_tokens:
            yield pack
            pack, size = [], 0
        pack.append((tokens, tree))
        size += own
    if pack:
        yield pack


def score_pack(
    model: transformers.PreTrainedModel, cache: transformers.DynamicCache, pack: Sequence[Choice]
) -> list[ForkScores]:
    """The logits at each choice's forks. `cache` has read the beginning that the prompts share, and is used up."""
    shared = cache.get_seq_length()
    row: list[int] = []
    parents: list[int] = []  # the place of the token before each; -1 is the shared beginning
    fork_places = []

    def extend(parent: int, token: int) -> int:
        row.append(token)
        parents.append(parent)
        return len(row) - 1

    for tokens, tree in pack:
        place = -1
        for token in tokens[shared:]:
            place = extend(place, token)
        places: dict[TokenPath, int] = {(): place}
        for path in sorted({fork[:end] for fork in tree.forks for end in range(1, len(fork) + 1)}):
            places[path] = extend(places[path[:-1]], path[-1])
        fork_places += [places[path] for path in tree.forks]

    sees = torch.from_numpy(_ancestry(parents, shared)).to(model.device)
    positions = sees.sum(1) - 1
    output = model(
        input_ids=torch.tensor([row], device=model.device),
        attention_mask=_masks(model, sees, positions),
        position_ids=positions[None],
        past_key_values=cache,
        use_cache=True,
        logits_to_keep=torch.tensor(fork_places, device=model.device),
    )
    logits = iter(output.logits[0])
    return [{path: next(logits)[ids].float().tolist() for path, ids in tree.forks.items()} for _, tree in pack]


def score_plainly(model: transformers.PreTrainedModel, choice: Choice) -> ForkScores:
    """One whole forward pass a fork."""
    tokens, tree = choice
    rows = {path: torch.tensor([[*tokens, *path]], device=model.device) for path in tree.forks}
    return {
        path: model(rows[path], logits_to_keep=1).logits[0, -1, ids].float().tolist()
        for path, ids in tree.forks.items()
    }


def _ancestry(parents: Sequence[int], shared: int) -> np.ndarray:
    """[tokens, shared + tokens]: a token sees the shared beginning, the tokens that lead to it, and itself."""
    sees = np.zeros((len(parents), shared + len(parents)), bool)
    sees[:, :shared] = True
    for place, parent in enumerate(parents):
        if parent >= 0:
            sees[place] = sees[parent]
        sees[place, shared + place] = True
    return sees


def _masks(model: transformers.PreTrainedModel, sees: torch.Tensor, positions: torch.Tensor) -> Any:
    """A model takes a mask of ours as it is, so its sliding window has to be in it."""
    config = model.config.get_text_config()
    window = getattr(config, "sliding_window", None) or 0
    kinds = set(getattr(config, "layer_types", None) or ["sliding_attention" if window else "full_attention"])
    key_positions = torch.cat([torch.arange(sees.shape[1] - len(sees), device=sees.device), positions])
    masks = {}
    for kind in kinds:
        seen = sees & (positions[:, None] - key_positions < window) if kind == "sliding_attention" else sees
        masks[kind] = (~seen[None, None]).to(model.dtype) * torch.finfo(model.dtype).min
    return masks if len(masks) > 1 else masks.popitem()[1]
