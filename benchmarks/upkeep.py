"""What happens after a run: audits, corrections, off-topic text, several labels and updates. People are simulated."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import gclr
from benchmarks.harness import parser, print_header, print_row
from gclr.evidence.audit import Audit, stood_for, stratified_draw

Scores = Iterator[tuple[str, float]]  # a row's title, and a fraction
_AUDITS, _AUDITED, _CORRECTED, _OFF_TOPIC, _UPDATES, _HELD_BACK, _NEW_ROWS = 500, 200, 100, 100, 10, 3, 40


def label(nodes: pd.DataFrame, **chosen: Any) -> Any:
    """The true labels are the answers, unless there are to be none."""
    source = {"model": "none"} if chosen.get("budget") == 0 else {"answers": nodes[["id", "label"]], "budget": "10%"}
    options: dict[str, Any] = {"codebook": sorted(set(nodes.label))} | source | chosen
    return gclr.label(nodes[["id", "text"]], **options)


def accuracy(run: Any, nodes: pd.DataFrame) -> float:
    return float(np.mean(run.assignments.set_index("id").label[nodes.id].to_numpy() == nodes.label))


def audit(nodes: pd.DataFrame, _others: pd.DataFrame, seed: int) -> Scores:
    table, names = label(nodes, seed=seed).assignments, sorted(set(nodes.label))
    said, guessed = (each.to_numpy()[:, None] == np.array(names, object) for each in (nodes.label, table.label))
    confidence, is_right, found = table.confidence.to_numpy(), (said == guessed).all(1), defaultdict(list)
    for draw in range(_AUDITS):
        rows, strata, sizes = stratified_draw(confidence, _AUDITED, draw)
        is_drawn = np.isin(np.arange(len(said)), rows)
        now, design = np.where(is_drawn[:, None], said, guessed), (stood_for(strata, sizes) - 1, strata, 0 * strata)
        own = Audit(said[rows], guessed[rows], confidence[rows], *design, now.sum(0), len(said), len(said))
        estimates = {"accuracy": (own.accuracy(), np.mean(is_right | is_drawn))}
        estimates["a class's share"] = own.class_share(place := draw % len(names)), said[:, place].mean()
        if precision := own.precision(place):
            estimates["a class's precision"] = precision, said[now[:, place], place].mean()
        for what, (estimate, true) in estimates.items():
            found[f"Audit: intervals that cover {what}"].append((estimate.low or 0) <= true <= (estimate.high or 0))
        plain = binomtest(np.random.default_rng(draw).choice(is_right, _AUDITED, False).sum(), _AUDITED)
        found["Audit: width of the interval"].append(sum(own.accuracy().margins))
        found["Audit: that of a plain sample"].append(np.diff(plain.proportion_ci(method="wilson"))[0])
        safe = own.safe_confidence()
        found["Audit: accepted as safe"].append(np.mean((confidence >= safe[0]) | is_drawn) if safe else 0)
        found["Audit: right, of those"] += [np.mean((is_right | is_drawn)[confidence >= safe[0]])] if safe else []
    yield from ((title, float(np.mean(values))) for title, values in found.items() if values)


def corrections(nodes: pd.DataFrame, _others: pd.DataFrame, seed: int) -> Scores:
    for start, budget in (("names alone", 0), ("10% asked", "10%")):
        sheet = gclr.review(run := label(nodes, budget=budget, seed=seed), count=_CORRECTED, seed=seed)
        taught = gclr.correct(run, sheet.assign(label=nodes.set_index("id").label[sheet.id].to_numpy()))
        rest = nodes[~nodes.id.isin(sheet.id)]
        yield (
            f"{_CORRECTED} corrections after {start}: gain of other rows",
            accuracy(taught, rest) - accuracy(run, rest),
        )


def off_topic(nodes: pd.DataFrame, others: pd.DataFrame, seed: int) -> Scores:
    strays, later = (
        others.sample(_OFF_TOPIC, random_state=seed).assign(label="Other"),
        nodes.sample(frac=0.2, random_state=seed),
    )
    assigned = gclr.assign(label(nodes.drop(later.index), seed=seed), pd.concat([later, strays])[["id", "text"]])
    yield "Novelty's AUC, new documents", roc_auc_score(assigned.id.isin(strays.id), assigned.novelty)
    yield "Confidence in those that are off topic", assigned.confidence[len(later) :].mean()
    mixed = pd.concat([nodes, strays], ignore_index=True)
    for start, budget in (("names alone", 0), ("10% asked", "10%")):
        table = label(mixed, budget=budget, seed=seed).assignments
        yield f"Other, {start}: off-topic rows that get it", np.mean(table.label[len(nodes) :] == "Other")
        yield f"Other, {start}: on-topic rows that get it", np.mean(table.label[: len(nodes)] == "Other")
    yield "Novelty's AUC, inside the run", roc_auc_score(table.id.isin(strays.id), table.novelty)


def several(nodes: pd.DataFrame, _others: pd.DataFrame, seed: int) -> Scores:
    if "labels" in nodes:
        nodes = nodes.assign(label=nodes.labels)[["id", "text", "label"]]
        names, answers = sorted(set(nodes.label.str.split("|").explode())), nodes[["id", "label"]]
        run = gclr.label(
            nodes, codebook=names, answers=answers, budget="10%", multi_label=True, hide_labels=True, seed=seed
        )
        yield "Several labels, 10% asked: micro-F1", run.summary["metrics"]["micro_f1"]


def new_topics(nodes: pd.DataFrame, _others: pd.DataFrame, seed: int) -> Scores:
    sizes = nodes.label.value_counts().sort_index()
    is_held = nodes.label.isin(sizes[sizes >= _NEW_ROWS].sample(_HELD_BACK, random_state=seed).index)
    known, held = nodes[~is_held].sample(frac=0.1, random_state=seed), nodes[is_held].groupby("label").head(_NEW_ROWS)
    week, first = pd.concat([known, held]), label(nodes[~is_held].drop(known.index), seed=seed)
    run = gclr.update(first, week[["id", "text"]], answers=known[["id", "label"]])
    got = run.assignments.set_index("id").label[week.id].to_numpy()
    is_new = np.isin(got, [each["name"] for each in run.summary["classes"] if each.get("new")])
    counts = pd.crosstab(got[is_new], week.label.to_numpy()[is_new])
    found = {row.idxmax() for _, row in counts.iterrows() if row.max() >= max(_NEW_ROWS / 2, row.sum() / 2)}
    yield "New topics: found, with half their rows or more", len(found & set(held.label)) / _HELD_BACK
    yield "New topics: known-topic rows in new classes", is_new[: len(known)].mean()


def updates(nodes: pd.DataFrame, _others: pd.DataFrame, seed: int) -> Scores:
    """A fifth is kept aside. Half of the rest comes first, and a twentieth with each update."""
    unseen = nodes.sample(frac=0.2, random_state=seed)
    nodes = nodes.drop(unseen.index)
    first, later = np.array_split(np.random.default_rng(seed).permutation(len(nodes)), 2)
    run = label(nodes.iloc[first], codebook=sorted(set(nodes.label)), seed=seed)
    for rows in np.array_split(later, _UPDATES):
        run = gclr.update(run, nodes.iloc[rows][["id", "text"]], answers=nodes[["id", "label"]])
    fresh = label(nodes, seed=seed)
    for what, rows in (("all rows", nodes), ("the updates' rows", nodes.iloc[later])):
        yield f"Ten updates less a fresh run: {what}", accuracy(run, rows) - accuracy(fresh, rows)
    by_updated, by_fresh = (
        gclr.assign(each, unseen[["id", "text"]]).label == unseen.label.array for each in (run, fresh)
    )
    yield "Ten updates less a fresh run: documents assigned afterwards", by_updated.mean() - by_fresh.mean()


CASES: dict[str, Callable[[pd.DataFrame, pd.DataFrame, int], Scores]] = {
    case.__name__: case for case in (audit, corrections, off_topic, several, new_topics, updates)
}


def main() -> None:
    options = parser(__doc__, seeds=3)
    options.add_argument("folder", type=Path, help="As for the suite. Links are not read.")
    options.add_argument("--sets", nargs="+", default=["banking77", "stackoverflow", "bills", "reuters"])
    options.add_argument("--off-topic", default="massive", help="The set that off-topic texts come from.")
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = options.parse_args()
    warnings.simplefilter("ignore", gclr.GclrWarning)

    def read(name: str) -> pd.DataFrame:
        nodes = pd.read_parquet(arguments.folder / name / "nodes.parquet")
        return nodes.assign(id=name + nodes.id.astype(str))

    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in arguments.sets:
        for case in arguments.cases:
            for seed in range(arguments.seeds):
                for title, score in CASES[case](read(name), read(arguments.off_topic), seed):
                    rows[title][name].append(100 * score)
    print_header("Percent", *arguments.sets)
    for title, scores in rows.items():
        print_row(title, *(f"{np.mean(scores[name]):.1f}" if name in scores else "" for name in arguments.sets))


if __name__ == "__main__":
    main()
