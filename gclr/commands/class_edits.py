"""`gclr rename`, `merge` and `split`. Every other class keeps its number and its members."""

import difflib
from collections.abc import Collection, Sequence

import numpy as np

from gclr.codebook import spoken
from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.methods.gclr.naming import keyword_name
from gclr.pipeline.correcting import correcting
from gclr.run.numbering import places_by_number
from gclr.run.result import Result, Run
from gclr.run.stored_run import StoredRun
from gclr.views.keywords import distinctive_keywords
from gclr.views.kmeans import tightest_kmeans
from gclr.views.linalg import row_sample

_RESTARTS = 8
_READ_PER_PART = 400


def rename(
    run: Run, name: str | int, new_name: str, *, description: str | None = None, progress: Progress | None = None
) -> Result:
    """Give a class of a finished run another name. `name` may also be a cluster's number."""
    with correcting(run, progress) as (stored, save):
        place = _place(stored, name)
        old, own = stored.names[place], stored.classes[place]
        _relabel(stored, [place], _free_name(stored, new_name, [place]))
        own["description"] = own["description"] if description is None else description
        return save(f"Renamed {old!r} to {own['name']!r}.")


def merge(run: Run, names: Sequence[str | int], *, name: str | None = None, progress: Progress | None = None) -> Result:
    """Make one class of several. It has the first one's number and, unless `name` is given, its name."""
    with correcting(run, progress) as (stored, save):
        places = list(dict.fromkeys(_place(stored, each) for each in names))
        if not 2 <= len(places) < len(stored.classes):
            raise GclrError("Name two or more classes to merge, and leave at least one other.")
        first, *others = parts = [stored.classes[place] for place in places]
        said, (candidates, shares) = " and ".join(repr(each["name"]) for each in parts), stored.candidates()
        table, is_member = stored.assignments, np.isin(stored.places(), places)
        together = (shares * np.isin(candidates, places)).sum(1).clip(max=1)
        table["confidence"] = np.where(is_member, np.maximum(table["confidence"], together), table["confidence"])
        _relabel(stored, places, _free_name(stored, first["name"] if name is None else name, places))
        first["description"] = " ".join(dict.fromkeys(each["description"] for each in parts)).strip()
        first["absorbed"] = [
            n for each in parts for n in (each["number"], *each.get("absorbed", ())) if n != first["number"]
        ]
        first["split_from"] = [number for each in parts for number in each.get("split_from", ())]
        if "examples" in first:
            first["examples"] = sum(each["examples"] for each in parts)
        if "keywords" in first:
            first["keywords"] = list(dict.fromkeys(word for each in parts for word in each["keywords"][:4]))
        stored.classes[:] = [each for each in stored.classes if not any(each is other for other in others)]
        return save(f"Merged {said} into {first['name']!r}.")


def split(run: Run, name: str | int, *, into: int = 2, progress: Progress | None = None) -> Result:
    """Make several classes of one, named by their keywords. The largest part keeps the number."""
    with correcting(run, progress) as (stored, save):
        place, table = _place(stored, name), stored.assignments
        old, parts = stored.names[place], _parts(stored, place, into)
        keywords = distinctive_keywords([stored.texts(part[row_sample(len(part), _READ_PER_PART)]) for part in parts])
        first_free = len(places_by_number(stored.summary))
        whole = stored.classes[place]
        origin = {
            "absorbed": [],
            "split_from": [whole["number"], *whole.get("absorbed", ()), *whole.get("split_from", ())],
        }
        further = [whole | origin | {"number": first_free + at} for at in range(len(parts) - 1)]
        stored.classes += further
        for number, (own, part, words) in enumerate(
            zip([stored.classes[place], *further], parts, keywords, strict=True), 1
        ):
            title = f"{old}: {keyword_name(words[:2]) or number}"
            while spoken(title) in map(spoken, stored.names):
                title += f" {number}"
            own |= {"name": title, "description": f"Keywords: {', '.join(words[:6])}." if words else ""}
            if "keywords" in own:
                own["keywords"] = list(words)
            if "examples" in own:
                own["examples"] = int((table["source"].iloc[part] == "given").sum())
            for column in {"label", "predicted_label"} & set(table):
                table.loc[part[table[column].iloc[part] == old], column] = title
        return save(
            f"Split {old!r} into {' and '.join(repr(each['name']) for each in (stored.classes[place], *further))}."
        )


def _parts(run: StoredRun, place: int, count: int) -> list[np.ndarray]:
    """The largest first."""
    members = np.flatnonzero(run.places() == place)
    points = run.required_space().points[members]
    if not 2 <= count <= len(np.unique(points[row_sample(len(points), 10_000)], axis=0)):
        raise GclrError(
            f"{run.names[place]!r} has {len(members):,} nodes, and cannot be split into {count} different parts."
        )
    _, nearest = tightest_kmeans(points, count, range(_RESTARTS))
    return sorted((members[nearest == at] for at in np.unique(nearest)), key=len, reverse=True)


def _place(run: StoredRun, name: str | int) -> int:
    """By its name, whatever the case; else by its number."""
    numbers = [str(each["number"]) for each in run.classes]
    by_name = [(name, run.names), (spoken(name), list(map(spoken, run.names)))] if isinstance(name, str) else []
    for key, keys in (*by_name, (name, run.former_names), (str(name), numbers)):
        if key in keys:
            return keys.index(key)
    (closest,) = difflib.get_close_matches(str(name), run.names, n=1, cutoff=0)
    raise GclrError(f"The run has no class {name!r}. The closest is {closest!r}.")


def _free_name(run: StoredRun, name: str, own_places: Collection[int]) -> str:
    if not (name := " ".join(name.split())):
        raise GclrError("A class needs a name.")
    if any(spoken(each) == spoken(name) for place, each in enumerate(run.names) if place not in own_places):
        raise GclrError(f"The run has a class {name!r} already. To make them one, use gclr merge.")
    return name


def _relabel(run: StoredRun, places: Sequence[int], name: str) -> None:
    run.relabel({run.names[place]: name for place in places})
    run.classes[places[0]]["name"] = name
