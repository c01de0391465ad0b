"""`gclr rename`, `merge` and `split`. Every other class keeps its number and its members."""

import difflib
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gclr.codebook import spoken
from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.io.spreadsheet import SEPARATOR
from gclr.methods.gclr.names import keyword_line, keyword_name
from gclr.pipeline.correcting import correcting
from gclr.run.edits import EditedRun
from gclr.run.result import Result, Run
from gclr.views.clusters import closeness
from gclr.views.keywords import distinctive_keywords
from gclr.views.kmeans import tightest_kmeans

_RESTARTS = 8
_READ_PER_PART, _FITTED_NODES, _PLACED_AT_ONCE = 400, 20_000, 2**17


def rename(
    run: Run, name: str | int, new_name: str, *, description: str | None = None, progress: Progress | None = None
) -> Result:
    """Give a class another name and, if you like, another `description`. It changes the run, and returns it.

    `name` may also be a cluster's number, or a parent.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> gclr.rename(run, "Billing", "Payments").codebook.classes[0].name
    'Payments'
    """
    with correcting(run, progress) as correction:
        edited = correction.run
        if parent := _parent_named(edited, name):
            if description is not None:
                raise GclrError(f"{parent!r} is a parent, and only classes have a description.")
            new_name = _move_children(edited, [parent], new_name)
            return correction.save(f"Renamed {parent!r} to {new_name!r}.")
        own = edited.classes[place := _place(edited, name)]
        old, own.description = own.name, own.description if description is None else description
        _relabel(edited, [place], _free_name(edited, new_name, [place]))
        return correction.save(f"Renamed {old!r} to {own.name!r}.")


def merge(run: Run, names: Sequence[str | int], *, name: str | None = None, progress: Progress | None = None) -> Result:
    """Make one class of several. It changes the run, and returns it.

    The class has the first one's number and parent and, unless `name` is given, its name. If all `names` are parents,
    those become one, and their classes stay.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> len(gclr.merge(run, ["Unlocking", "Returning"], name="Docks").codebook.classes)
    5
    """
    with correcting(run, progress) as correction:
        edited = correction.run
        parents = [parent for each in dict.fromkeys(names) if (parent := _parent_named(edited, each))]
        if parents and len(set(parents)) == len(set(names)) > 1:
            name = _move_children(edited, parents, parents[0] if name is None else name)
            return correction.save(f"Merged {' and '.join(map(repr, parents))} into {name!r}.")
        places = list(dict.fromkeys(_place(edited, each) for each in names))
        if not 2 <= len(places) < len(edited.classes):
            raise GclrError("Name two or more classes to merge, and leave at least one other.")
        first, *others = parts = [edited.classes[place] for place in places]
        said = " and ".join(repr(each.name) for each in parts)
        if not edited.summary.is_multi_label:
            edited.edits.append(partial(_add_up, [each.name for each in parts], _shares_of(edited, places)))
        _relabel(edited, places, _free_name(edited, first.name if name is None else name, places))
        first.description = " ".join(dict.fromkeys(each.description for each in parts)).strip()
        first.absorbed = [*first.absorbed, *(n for each in others for n in (each.number or 0, *each.absorbed))]
        first.other = any(each.other for each in parts)
        first.split_from = [number for each in parts for number in each.split_from]
        if first.examples is not None:
            first.examples = sum(each.examples or 0 for each in parts)
        if first.keywords is not None:
            first.keywords = list(dict.fromkeys(word for each in parts for word in (each.keywords or [])[:4]))
        edited.classes[:] = [each for each in edited.classes if not any(each is other for other in others)]
        return correction.save(f"Merged {said} into {first.name!r}.")


def split(run: Run, name: str | int, *, into: int = 2, progress: Progress | None = None) -> Result:
    """Divide a class `into` several, by their texts and links. It changes the run, and returns it.

    The parts are named by their keywords, and the largest keeps the number.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> len(gclr.split(run, "Broken bike", into=3).codebook.classes)
    8
    """
    with correcting(run, progress) as correction:
        edited = correction.run
        whole, labels = edited.classes[place := _place(edited, name)], edited.labels()
        old, parts = whole.name, _parts(edited, np.flatnonzero(labels["class"] == place), into, whole.name)
        texts = [edited.read_texts(part[:_READ_PER_PART]) for part in parts]
        origin = {"other": False, "absorbed": [], "split_from": [whole.number, *whole.absorbed, *whole.split_from]}
        whole.parent = whole.parent or (old if edited.summary.codebook.top_level else None)
        first_free = len(edited.summary.places_by_number)
        further = [whole.model_copy(update=origin | {"number": first_free + at}) for at in range(len(parts) - 1)]
        edited.classes += further
        part_of_row = np.full(len(edited), -1, np.int16)
        for number, (own, part, words) in enumerate(
            zip([whole, *further], parts, distinctive_keywords(texts), strict=True), 1
        ):
            title = f"{old}: {keyword_name(words[:2]) or number}"
            while spoken(title) in map(spoken, edited.summary.names):
                title += f" {number}"
            own.name, own.description = title, keyword_line(words)
            part_of_row[labels["row"].to_numpy()[part]] = number - 1
            if own.keywords is not None:
                own.keywords = list(words)
        if whole.examples is not None:
            given = np.concatenate([part_of_row[each.index[each["source"] == "given"]] for each in edited.frames()])
            for number, own in enumerate([whole, *further]):
                own.examples = int((given == number).sum())
        titles = [each.name for each in (whole, *further)]
        edited.edits.append(partial(_move_to_parts, old, np.array(titles, object), part_of_row))
        # Nobody has said which part a node is in.
        edited.people["draw"], edited.summary.agreement, edited.summary.is_model_current = None, None, False
        edited.summary.target = None
        return correction.save(f"Split {old!r} into {' and '.join(map(repr, titles))}.")


def _shares_of(run: EditedRun, places: Sequence[int]) -> np.ndarray:
    """For each row, the probability that the run gave these classes together."""
    is_among, shares = np.isin(run.summary.places_by_number, places), np.empty(len(run), np.float32)
    rows = run.rows()
    for first, batch in run.beliefs.batches("candidates", "probabilities"):
        numbers, own = (pc.list_flatten(batch[name]).to_numpy() for name in ("candidates", "probabilities"))
        owners = np.arange(len(batch)).repeat(pc.list_value_length(batch["candidates"]).to_numpy())
        shares[rows[first : first + len(batch)]] = np.bincount(owners, own * is_among[numbers]).clip(max=1)
    return shares


def _add_up(names: Sequence[str], shares: np.ndarray, frame: pd.DataFrame) -> None:
    surer = np.maximum(frame["confidence"], shares[frame.index])
    frame["confidence"] = np.where(frame["label"].isin(names), surer, frame["confidence"])


def _move_to_parts(old: str, titles: np.ndarray, part_of_row: np.ndarray, frame: pd.DataFrame) -> None:
    parts = part_of_row[frame.index]
    for column in {"label", "predicted_label"} & set(frame):
        moves = (parts >= 0) & (frame[column] == old).to_numpy()
        frame.loc[moves, column] = titles[parts[moves]]
    if "labels" in frame:  # a node that has the class beside its main one stays with the largest part
        own_titles = zip(frame["labels"], titles[parts.clip(0)], strict=True)
        frame["labels"] = [[title if each == old else each for each in own] for own, title in own_titles]


def _parts(run: EditedRun, members: np.ndarray, count: int, name: str) -> list[np.ndarray]:
    """The largest first, each with a sample of it first."""
    members = run.shuffled(members)
    points = run.points(members[:_FITTED_NODES])
    if not 2 <= count <= len(np.unique(points, axis=0)):
        raise GclrError(f"{name!r} has {len(members):,} nodes, and cannot be split into {count} different parts.")
    centres, _ = tightest_kmeans(points, count, range(_RESTARTS))
    blocks = np.array_split(members, len(members) // _PLACED_AT_ONCE + 1)
    nearest = np.concatenate([closeness(run.points(each), centres).argmax(1) for each in blocks])
    return sorted((members[nearest == at] for at in np.unique(nearest)), key=len, reverse=True)


def _place(run: EditedRun, name: str | int) -> int:
    """By its name, whatever the case; else by its number."""
    numbers = [str(each.number) for each in run.classes]
    by_name = (
        [(name, run.summary.names), (spoken(name), list(map(spoken, run.summary.names)))]
        if isinstance(name, str)
        else []
    )
    for key, keys in (*by_name, (name, run.former_names), (str(name), numbers)):
        if key in keys:
            return keys.index(key)
    if parent := _parent_named(run, name):
        raise GclrError(f"{parent!r} is a parent. Name classes only, or merge it with another parent.")
    (closest,) = difflib.get_close_matches(str(name), run.summary.names, n=1, cutoff=0)
    raise GclrError(f"The run has no class {name!r}. The closest is {closest!r}.")


def _parent_named(run: EditedRun, name: str | int) -> str | None:
    """A class of the same name comes first."""
    if isinstance(name, int) or spoken(name) in map(spoken, run.summary.names):
        return None
    return next((each.parent for each in run.classes if each.parent and spoken(each.parent) == spoken(name)), None)


def _move_children(run: EditedRun, parents: Collection[str], name: str) -> str:
    name = _free_name(run, name, ())
    if (same := _parent_named(run, name)) and same not in parents:
        raise GclrError(f"The run has a parent {name!r} already. To make them one, use gclr merge.")
    for each in run.classes:
        each.parent = name if each.parent in parents else each.parent
    return name


def _free_name(run: EditedRun, name: str, own_places: Collection[int]) -> str:
    if not (name := " ".join(name.split())):
        raise GclrError("A class needs a name.")
    if run.summary.is_multi_label and SEPARATOR in name:
        raise GclrError(f"With several labels, {SEPARATOR} stands between them, so no name may hold it.")
    if any(spoken(each) == spoken(name) for place, each in enumerate(run.summary.names) if place not in own_places):
        raise GclrError(f"The run has a class {name!r} already. To make them one, use gclr merge.")
    return name


def _relabel(run: EditedRun, places: Sequence[int], name: str) -> None:
    run.relabel({run.summary.names[place]: name for place in places})
    old, first = [run.summary.names[place] for place in places], run.classes[places[0]]
    if first.parent in old[1:]:  # merged with its own parent, whose place it takes
        first.parent = run.classes[run.summary.names.index(first.parent)].parent
    if any(each.parent == name for each in run.classes if each.name not in old) and first.parent not in (
        None,
        *old,
        name,
    ):
        raise GclrError(f"{name!r} is the name of another parent.")
    for each in run.classes:
        each.parent = name if each.parent in old else each.parent
    first.name = name
