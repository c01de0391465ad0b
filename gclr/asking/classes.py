"""From the names that tables and given labels use to places in a codebook."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gclr.codebook import Codebook, spoken
from gclr.errors import GclrError
from gclr.evidence.sets import mapped
from gclr.evidence.table import NO_ANSWER
from gclr.io.arrays import padded, widened
from gclr.io.spreadsheet import SEPARATOR

MAX_CLASSES = 2000


def check_codebook(codebook: Codebook, is_multi_label: bool = False) -> None:
    if is_multi_label and (name := next((each for each in codebook.names if SEPARATOR in each), None)):
        raise GclrError(f"With several labels, {SEPARATOR} stands between them. Rename the class {name!r}.")
    if not 2 <= len(codebook.classes) <= MAX_CLASSES:
        raise GclrError(f"label takes from 2 to {MAX_CLASSES:,} classes; the codebook has {len(codebook.classes):,}.")
    spelling: dict[str, str] = {}
    for name in codebook.names:
        if (other := spelling.setdefault(spoken(name), name)) != name:
            raise GclrError(f"The classes {other!r} and {name!r} read the same. Merge them, or rename one.")


def numbered(labels: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """A number for each label, whatever its case, and the first spelling of each."""
    first: dict[str, tuple[int, str]] = {}
    numbers = {label: first.setdefault(spoken(label), (len(first), label))[0] for label in dict.fromkeys(labels)}
    return np.array([numbers[label] for label in labels], int), [label for _, label in first.values()]


def classes_named(labels: Sequence[str | None], codebook: Codebook) -> np.ndarray:
    """Each label's place in the codebook, whatever its case; NO_ANSWER for none, or one that is not there."""
    places = {spoken(name): place for place, name in enumerate(codebook.names)}
    found = {label: places.get(spoken(label), NO_ANSWER) if label else NO_ANSWER for label in set(labels)}
    return np.array([found[label] for label in labels], int)


def sets_named(labels: Sequence[str | None], codebook: Codebook, is_multi_label: bool) -> np.ndarray:
    """As `classes_named`, in rows as `gclr.evidence.sets` has them. One that has a strange label has none."""
    if not is_multi_label:
        return classes_named(labels, codebook)[:, None]
    parts = [[each.strip() for each in (label or "").split(SEPARATOR) if each.strip()] for label in labels]
    lists = pa.array(parts, pa.list_(pa.string()))
    sets = padded(lists, classes_named(lists.flatten().to_pylist(), codebook))
    sets[(sets >= 0).sum(1) < np.array(list(map(len, parts)), int)] = NO_ANSWER
    return widened(mapped(sets, np.arange(len(codebook.classes))), 2)
