"""Coherent groups of new documents on which the old ones have next to nothing."""

import numpy as np
from scipy.special import rel_entr

from gclr.settings.method import METHOD
from gclr.views.linalg import unit_rows
from gclr.views.neighbours import Search

_STRAYS = 3  # old documents that may lie among a group
_CLOSEST = 3
_MOST_TRIED, _STEPS, _MEASURED = 200, 6, 3000
_BY_CHANCE = 1e-3


def new_topics(new: np.ndarray, old: np.ndarray) -> list[np.ndarray]:
    """The core of each group, as rows of `new`, the largest first. Both are distinct texts at unit length.

    A core is the new documents that are nearer to its centre than all but a few old ones are. It must be larger than
    chance allows, and its members must be novel: in a surge of a known topic, each is as near to old ones as those are.
    """
    if len(new) < METHOD.fewest_in_a_new_class or len(old) <= _STRAYS + _CLOSEST:
        return []
    among_old, count = Search(old), min(METHOD.new_topic_neighbours, len(new))
    nearest = Search(new).nearest(new, count)
    centres = unit_rows(new[nearest].mean(1))
    leads = np.einsum("nd,nkd->n", centres, new[nearest]) / count - _mean_cosine(centres, old, among_old, _STRAYS)
    some = old[:_MEASURED]
    usual, own = np.sort(_apartness(some, old, among_old, 1)), _apartness(new, old, among_old, 0)
    novelty = np.searchsorted(usual, own) / len(usual)
    groups, is_free, is_tried = list[np.ndarray](), np.full(len(new), True), np.full(len(new), False)
    for seed in np.argsort(-leads, kind="stable"):
        if is_tried[seed]:
            continue
        if leads[seed] <= 0 or is_tried.sum() / count > _MOST_TRIED * (1 + len(groups)):
            break
        core, nats = _core(new, old, nearest[seed][is_free[nearest[seed]]], is_free)
        is_tried[nearest[seed]] = is_tried[core] = True
        is_many = len(core) >= METHOD.fewest_in_a_new_class and nats >= np.log(len(new) / _BY_CHANCE)
        if is_many and np.median(novelty[core]) >= METHOD.new_topic_rank:
            groups.append(core)
            is_free[core] = False
    return sorted(groups, key=len, reverse=True)


def _core(new: np.ndarray, old: np.ndarray, members: np.ndarray, is_free: np.ndarray) -> tuple[np.ndarray, float]:
    """The ball that is most surprisingly full of new documents, and that surprise (Kulldorff's scan statistic)."""
    share, nats = len(new) / (len(new) + len(old)), np.zeros(1)
    for _ in range(_STEPS):
        if len(members) < 2:
            break
        centre = unit_rows((total := new[members].sum(0))[None])[0]
        cosines = new @ centre
        cosines[members] = (new[members] * unit_rows(total - new[members])).sum(1)  # none vouches for itself
        nearest = np.flatnonzero(is_free)[np.argsort(-cosines[is_free], kind="stable")]
        inside, strays = np.arange(1, len(nearest) + 1), np.searchsorted(np.sort(-old @ centre), -cosines[nearest])
        size = inside + strays
        nats = rel_entr(inside, share * size) + rel_entr(strays, (1 - share) * size)
        nats *= (strays <= METHOD.old_share_in_a_new_topic * size) & (inside > share * size)
        members = nearest[: nats.argmax() + 1]
    return members, float(nats.max())


def _mean_cosine(points: np.ndarray, old: np.ndarray, among_old: Search, count: int, skipped: int = 0) -> np.ndarray:
    nearest = among_old.nearest(points, count + skipped)[:, skipped:]
    return np.asarray(np.einsum("nd,nkd->n", points, old[nearest]) / count)


def _apartness(points: np.ndarray, old: np.ndarray, among_old: Search, skipped: int) -> np.ndarray:
    """How much further each is from its nearest old documents than those are from theirs, as in the local outlier
    factor. An old document's first is itself, and is `skipped`.
    """
    nearest = among_old.nearest(points, _CLOSEST + skipped)[:, skipped:]
    others, places = np.unique(nearest, return_inverse=True)
    theirs = _mean_cosine(old[others], old, among_old, _CLOSEST, 1)[places.reshape(nearest.shape)].mean(1)
    return np.asarray(theirs - np.einsum("nd,nkd->n", points, old[nearest]) / _CLOSEST)
