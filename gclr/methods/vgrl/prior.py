"""The codebook that learning starts from: the labels' names, described by the user's prior where there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scipy.optimize import linear_sum_assignment
from sklearn.feature_extraction.text import TfidfVectorizer

from gclr.codebook import Codebook, Concept, spoken
from gclr.errors import GclrError
from gclr.methods.vgrl.split import MAX_CLASSES
from gclr.views.keywords import stems


@dataclass(frozen=True)
class Prior:
    """The labels' classes come first, in their order."""

    codebook: Codebook
    matched_by_wording: dict[str, str] = field(default_factory=dict)  # a label, and the entry that describes it
    unused: list[str] = field(default_factory=list)


def adopt_prior(names: Sequence[str], prior: Codebook | None, fit_texts: Sequence[Sequence[str]]) -> Prior:
    """Entries are matched to labels by name, and those left over are classes that have no example yet.

    Where labels are left over too, as with a codebook from `cluster`, the two are matched by wording instead.
    """
    entries = {spoken(each.name): each for each in prior.classes} if prior else {}
    if prior and len(entries) < len(prior.classes):
        raise GclrError("Two names in the codebook differ only in case or spacing. Merge them, or rename one.")
    descriptions = {name: entries.pop(spoken(name)).description for name in names if spoken(name) in entries}
    left, matched = list(entries.values()), {}
    if unnamed := {name: texts for name, texts in zip(names, fit_texts, strict=True) if name not in descriptions}:
        matched = _by_wording(unnamed, left)
    descriptions |= {name: f"{entry.name}. {entry.description}".strip() for name, entry in matched.items()}
    classes = [Concept(name=name, description=descriptions.get(name, "")) for name in names]
    if matched:
        unused = [entry.name for entry in left if entry not in matched.values()]
        return Prior(Codebook(classes=tuple(classes)), {name: entry.name for name, entry in matched.items()}, unused)
    if len(classes) + len(left) > MAX_CLASSES:
        raise GclrError(
            f"With the codebook's there are {len(classes) + len(left)} classes; the limit is {MAX_CLASSES}."
        )
    return Prior(Codebook(classes=(*classes, *left)))


def _by_wording(texts_by_name: dict[str, Sequence[str]], entries: Sequence[Concept]) -> dict[str, Concept]:
    """One entry at most for each label: that whose words are most like its examples'."""
    wordings = [f"{entry.name} {entry.description}" for entry in entries]
    if not stems(" ".join(wordings)):
        return {}
    names, examples = list(texts_by_name), [text for texts in texts_by_name.values() for text in texts]
    vectorizer = TfidfVectorizer(analyzer=lambda text: sorted(stems(text))).fit([*wordings, *examples, *names])
    of_entries = vectorizer.transform(wordings)
    likeness = [(vectorizer.transform([name, *texts_by_name[name]]) @ of_entries.T).toarray().mean(0) for name in names]
    pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
    return {names[row]: entries[column] for row, column in pairs if likeness[row][column] > 0}
