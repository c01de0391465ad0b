"""Personalised PageRank, in as few sparse products as possible.

`steps` rounds of Z ← restart·X + (1 − restart)·(F + ÂZ), from Z = X, give p(Â)X + q(Â)F for two polynomials. Their
Chebyshev series fall off so quickly that under half as many terms come close; Clenshaw's recurrence sums them.
F is what flows in from nodes that stand still, and is zero for a whole graph.
"""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.polynomial.chebyshev import poly2cheb

from gclr.settings.method import METHOD, Diffusion


def normalised(adjacency: sp.csr_array) -> sp.csr_array:
    """Â = D^-½ (A + I) D^-½, as in a GCN."""
    looped = adjacency + sp.eye_array(adjacency.shape[0], dtype=np.float32)
    scale = looped.sum(1) ** -0.5
    looped.data *= np.repeat(scale, np.diff(looped.indptr))
    looped.data *= scale[looped.indices]
    return looped


@functools.cache
def series(diffusion: Diffusion, has_inflow: bool = False) -> list[tuple[float, float]]:
    """The coefficients of X and of F for each step, from the highest degree down."""
    decay = (1 - diffusion.restart) ** np.arange(diffusion.steps + 1)
    of_origin = poly2cheb([*diffusion.restart * decay[:-1], decay[-1]])
    of_inflow = np.append(poly2cheb(decay[1:]), 0)
    sizes = np.maximum(of_origin, of_inflow * has_inflow)
    kept = int((np.cumsum(sizes[::-1]) > METHOD.diffusion_error).sum())
    return list(zip(of_origin[:kept].tolist(), of_inflow[:kept].tolist(), strict=True))[::-1]


def clenshaw_step(diffusion: Diffusion, step: int, origin: Any, carried: Any, before_last: Any, inflow: Any) -> Any:
    """`carried` is Â times the last step's result, and is used up. Each is an array, a tensor or, if absent, None."""
    terms = series(diffusion, inflow is not None)
    result = terms[step][0] * origin
    if inflow is not None:
        result += terms[step][1] * inflow
    if carried is not None:
        carried *= 1 if step == len(terms) - 1 else 2
        result += carried
    if before_last is not None:
        result -= before_last
    return result


def diffuse(features: np.ndarray, adjacency: sp.csr_array, diffusion: Diffusion) -> np.ndarray:
    """Of a graph in memory."""
    transition = normalised(adjacency).astype(np.float32)
    last: Any = None
    before_last = None
    for step in range(len(series(diffusion))):
        carried = None if last is None else transition @ last
        last, before_last = clenshaw_step(diffusion, step, features, carried, before_last, None), last
    return np.asarray(last)
