"""Score options that share their first tokens, by following them to where they differ."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import log_softmax, logsumexp

from gclr.llm.requests import RowError

TokenPath = tuple[int, ...]


class OptionTree:
    """`endings` are the options less what all begin with. `forks` maps each point where they part to its tokens.

    Options end in the first of `stops`. The others count for it too: inside a sentence a model hardly ever ends the
    line, so by that token alone "sports" would always lose to "sports medicine".
    """

    def __init__(self, options: Sequence[Sequence[int]], stops: Sequence[int] = ()) -> None:
        if len(options) < 2 or len({tuple(option) for option in options}) < len(options):
            raise RowError("a choice needs two or more distinct options")
        stem = shared_prefix(options)
        self.endings = [tuple(option[len(stem) :]) for option in options]
        following: dict[TokenPath, set[int]] = defaultdict(set)
        for option in self.endings:
            for position, token in enumerate(option):
                following[option[:position]].add(token)
        self._stop = stops[0] if stops else None
        self._other_stops = {path: set(stops) - tokens for path, tokens in following.items() if self._stop in tokens}
        self.forks = {
            path: sorted(tokens | self._other_stops.get(path, set()))
            for path, tokens in following.items()
            if len(tokens) > 1
        }
        self.depth = max(map(len, self.forks), default=0)

    def log_probabilities(self, scores: Mapping[TokenPath, Sequence[float]]) -> list[float]:
        """From the model's scores for each fork's tokens: what decoding held to these options would give."""
        if not all(np.isfinite(values).all() for values in scores.values()):
            raise RowError("the model's scores are not finite")
        at_fork = {
            path: dict(zip(tokens, log_softmax(np.asarray(scores[path], float)), strict=True))
            for path, tokens in self.forks.items()
        }
        for path, shares in at_fork.items():
            if self._stop in shares:
                shares[self._stop] = logsumexp([shares[token] for token in (self._stop, *self._other_stops[path])])
        return [
            float(sum(at_fork[option[:at]][token] for at, token in enumerate(option) if option[:at] in at_fork))
            for option in self.endings
        ]


def shared_prefix(sequences: Sequence[Sequence[int]]) -> list[int]:
    columns = itertools.takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))
    return [column[0] for column in columns]
