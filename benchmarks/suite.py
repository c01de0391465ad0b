"""The defaults of `cluster` and `label` on many labelled sets, beside plain scikit-learn on the same embeddings."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, normalized_mutual_info_score

from benchmarks.harness import parser, print_header, print_row
from benchmarks.labelled_set import LabelledSet, open_set
from benchmarks.simulated import SIMULATORS
from gclr.methods.gclr.metrics import contingency, label_scores

Scores = Iterator[tuple[str, float]]  # a row's title, and a fraction
_BUDGET = 0.1
_GIVEN_LABELS = 30
_CALIBRATION_BINS = 10


def unaided(data: LabelledSet, seed: int) -> Scores:
    documents, names = data.embeddings
    plain = KMeans(len(data.names), n_init=3, random_state=seed).fit_predict(documents)
    yield "No answers, NMI: plain k-means", normalized_mutual_info_score(data.truth, plain)
    yield (
        "No answers, NMI: `cluster`",
        label_scores(contingency(data.truth, data.cluster(seed).cluster.to_numpy()))["nmi"],
    )
    yield "Names alone: nearest class name", np.mean(data.names[(documents @ names.T).argmax(1)] == data.truth)
    yield "Names alone: `label`", np.mean(data.label(seed).label == data.truth)


def tenth(data: LabelledSet, seed: int) -> Scores:
    documents, said = data.embeddings[0], data.best_answers
    asked = np.random.default_rng(seed).permutation(len(said))[: int(_BUDGET * len(said))]
    plain = LogisticRegression(C=10, max_iter=500).fit(documents[asked], said[asked]).predict(documents)
    plain[asked] = said[asked]
    yield "10% asked: logistic regression", np.mean(plain == data.truth)
    table = data.label(seed, said, budget="10%")
    right = (table.label == data.truth).to_numpy()
    yield "10% asked: `label`", right.mean()
    yield "10% asked: its calibration error", calibration_error(table.confidence.to_numpy(), right)
    yield "10% asked: error of its `agreement`", table.attrs["agreement"].estimate - np.mean(table.label == said)
    clusters = data.cluster(seed, said, budget="10%").cluster.to_numpy()
    yield "10% asked: `cluster`", label_scores(contingency(data.truth, clusters))["accuracy"]


def more(data: LabelledSet, seed: int) -> Scores:
    for budget in ("30%", "100%"):
        yield (
            f"{budget} asked: `label`",
            np.mean(data.label(seed, data.best_answers, budget=budget).label == data.truth),
        )
    yield "The answers themselves", np.mean(data.best_answers == data.truth)


def poor(data: LabelledSet, seed: int) -> Scores:
    classes, random = np.searchsorted(data.names, data.truth), np.random.default_rng([seed, 1])
    documents = data.embeddings[0]
    slipping, guessed = (data.names[SIMULATORS[kind](classes, documents, random)] for kind in ("70% right", "random"))
    yield "Simulated, 70% right: `label`", np.mean(data.label(seed, slipping, budget="10%").label == data.truth)
    weak = data.names[SIMULATORS["weak"](classes, documents, random)]
    yield "Simulated, weak: `label`", np.mean(data.label(seed, weak, budget="10%").label == data.truth)
    table, from_names = data.label(seed, guessed, budget="10%"), data.label(seed)
    gain = (table.label == data.truth).astype(int) - (from_names.label == data.truth)
    yield "Simulated, random: gain of unasked nodes", gain[table.llm_label.isna()].mean()


def recorded(data: LabelledSet, seed: int) -> Scores:
    given = np.random.default_rng(seed).permutation(len(data.truth))[:_GIVEN_LABELS]
    for model, said in data.weaker_answers.items():
        yield f"Recorded {model}: `label`", np.mean(data.label(seed, said, budget="10%").label == data.truth)
        table = data.label(seed, said, given=given, budget="10%")
        yield f"Recorded {model}, {_GIVEN_LABELS} given labels", np.mean(table.label == data.truth)


def rare(data: LabelledSet, seed: int) -> Scores:
    """The class whose share is nearest to 7%, against all others."""
    name = min(data.names, key=lambda each: abs(np.mean(data.truth == each) - 0.07))
    table = data.label(seed, np.where(data.truth == name, name, "Other"), codebook=[name, "Other"], budget="10%")
    yield "One class against the rest, F1", f1_score(data.truth == name, table.label == name)


CASES: dict[str, Callable[[LabelledSet, int], Scores]] = {
    case.__name__: case for case in (unaided, tenth, more, poor, recorded, rare)
}


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Expected calibration error, in bins of equal width."""
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def main() -> None:
    options = parser(__doc__, seeds=3)
    options.add_argument("folder", type=Path, help="It holds a folder for each set, in which every node has a label.")
    options.add_argument("--sets", nargs="+", help="Only these. A built-in name may be among them.")
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = options.parse_args()
    sets = arguments.sets or sorted(each.name for each in arguments.folder.iterdir() if each.is_dir())

    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in sets:
        with open_set(arguments.folder, name) as data:
            for case in arguments.cases:
                for seed in range(arguments.seeds):
                    for title, score in CASES[case](data, seed):
                        rows[title][name].append(100 * score)
    print_header("Percent", *sets)
    for title, scores in rows.items():
        print_row(title, *(f"{np.mean(scores[name]):.1f}" if name in scores else "" for name in sets))


if __name__ == "__main__":
    main()
