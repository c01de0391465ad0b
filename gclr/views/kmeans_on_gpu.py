"""Lloyd's iteration in torch."""

import torch

from gclr.views.linalg import row_blocks

_TOLERANCE = 1e-4  # of the points' variance, as in scikit-learn


def lloyd(points: torch.Tensor, centres: torch.Tensor, max_steps: int) -> torch.Tensor:
    """scikit-learn's iteration, on any device. A centre that no point is nearest to stays where it is."""
    settled = _TOLERANCE * points.var(0, correction=0).mean()
    for _ in range(max_steps):
        nearest = nearest_centres(points, centres)
        sizes = torch.bincount(nearest, minlength=len(centres))[:, None]
        # Unlike index_add_, this sums in a fixed order on CUDA, so a seed repeats its result.
        sums = torch.zeros_like(centres).index_put_((nearest,), points, accumulate=True)
        before, centres = centres, torch.where(sizes > 0, sums / sizes.clamp(min=1), centres)
        if (centres - before).square().sum() <= settled:
            break
    return centres


def nearest_centres(points: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    lengths = centres.square().sum(1)
    blocks = row_blocks(len(points), len(centres))
    return torch.cat([torch.addmm(lengths, points[rows], centres.T, alpha=-2).argmin(1) for rows in blocks])
