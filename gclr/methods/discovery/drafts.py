"""Classes in the making, and what is done to them without the model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.feature_extraction.text import TfidfVectorizer

from gclr.codebook import Codebook, Concept, spoken
from gclr.views.keywords import stems


@dataclass(frozen=True)
class Draft:
    name: str
    description: str
    members: frozenset[int] = frozenset()  # whatever it was made from: documents, or other classes


def all_of(members: Iterable[frozenset[int]]) -> frozenset[int]:
    return frozenset[int]().union(*members)


def codebook_of(drafts: Iterable[Draft]) -> Codebook:
    return Codebook(classes=tuple(Concept(name=each.name, description=each.description) for each in drafts))


def drafts_of(codebook: Codebook) -> list[Draft]:
    """Each is its own member."""
    return [Draft(each.name, each.description, frozenset([at])) for at, each in enumerate(codebook.classes)]


def distinct(drafts: Iterable[Draft]) -> list[Draft]:
    """Those of the same name become one."""
    by_name: dict[str, Draft] = {}
    for draft in drafts:
        first = by_name.get(spoken(draft.name), draft)
        by_name[spoken(draft.name)] = replace(first, members=first.members | draft.members)
    return list(by_name.values())


def resized(
    drafts: Sequence[Draft], count: int, spare: Sequence[Draft], sizes: np.ndarray | None = None
) -> list[Draft]:
    """Models miscount. The smallest classes join their likest; or the `spare` ones that are least like any are added.

    `sizes` are the documents of each member, if those are classes, and last those of a class that has none.
    """

    def size(draft: Draft) -> int:
        return len(draft.members) if sizes is None else sizes[list(draft.members or [-1])].sum()

    kept = list(drafts)
    while len(kept) > count:
        smallest = kept.pop(min(reversed(range(len(kept))), key=lambda at: size(kept[at])))
        heir = int(likeness([smallest], kept).argmax())
        kept[heir] = replace(kept[heir], members=kept[heir].members | smallest.members)
    unused = distinct([*kept, *spare])[len(kept) :]
    while len(kept) < count and unused:
        kept.append(unused.pop(int(likeness(unused, kept).max(1).argmin())))
    return kept


def likeness(first: Sequence[Draft], second: Sequence[Draft]) -> np.ndarray:
    """[first, second], by their words."""
    vectors = _vectors([*first, *second])
    return np.asarray(vectors[: len(first)] @ vectors[len(first) :].T)


def in_groups(drafts: Sequence[Draft], count: int) -> list[list[Draft]]:
    """Of equal size, with alike ones together."""
    order = leaves_list(linkage(_vectors(drafts), "ward")) if count > 1 else np.arange(len(drafts))
    return [[drafts[at] for at in group] for group in np.array_split(order, count)]


def _vectors(drafts: Sequence[Draft]) -> np.ndarray:
    """A word of the name counts twice. The blank keeps the vocabulary from being empty."""
    words = [["", *stems(each.name), *stems(f"{each.name} {each.description}")] for each in drafts]
    return np.asarray(TfidfVectorizer(analyzer=list).fit_transform(words).toarray())
