"""What a finished `cluster` run hands to the writer."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from gclr.codebook import Codebook
from gclr.methods.gclr.metrics import all_scores, matching
from gclr.methods.gclr.profiles import Profile
from gclr.pipeline.agreement import agreement
from gclr.pipeline.base_run import Finished, Labels, asking_counts
from gclr.pipeline.cluster_run import ClusterRun
from gclr.stages.columns import SOURCES, ClusterColumns
from gclr.stages.count import Counts
from gclr.stages.write import Layout


def finish(run: ClusterRun, labels: Labels, codebook: Codebook, profiles: Sequence[Profile]) -> Finished:
    refinement, settings, counts = run.grouping, run.settings, labels.counts
    asking, trust = asking_counts(refinement.answers, refinement.rounds), refinement.trust
    if run.discovery and len(tried := run.discovery.asked) and not run.discovered:
        asking, trust = asking_counts(tried, refinement.rounds) | {"rounds": 1}, replace(trust, verdict="")
    classes = zip(codebook.classes, profiles, counts.sizes.tolist(), strict=True)
    agreed = agreement(run, refinement.fitted, labels)
    summary = run.summary(
        asking,
        agreement=agreed and asdict(agreed),
        discovery=run.discovery and {"kept": bool(run.discovered), "verdict": run.discovery.verdict},
        k=len(profiles),
        k_candidates=[] if settings.k or run.table or run.discovered else _candidates(run),
        links={"weight": run.views.link_weight, "verdict": _links_verdict(run, run.views.link_weight)},
        trust=asdict(trust),
        views={} if settings.fine_tunes else refinement.fitted.model.view_shares(),
        members=[asdict(member) for member in run.refinement.members],
        moved=int(counts.moves["count"][counts.moves["class"] != counts.moves["start"]].sum()),
        classes=[
            {"cluster": cluster, **concept.model_dump(), "size": size, "keywords": list(profile.keywords)}
            for cluster, (concept, profile, size) in enumerate(classes)
        ],
        metrics=cluster_scores(counts, bool(run.table or run.discovered)),
    )
    names = {"label": codebook.names, "llm_label": refinement.label_names or codebook.names, "source": SOURCES}
    layout = Layout(ClusterColumns.assigned, ClusterColumns.traced, names, run.notes(settings.reason))
    weights = {} if run.discovered else {"start": run.refinement.start.weights}
    weights |= {f"member{at}": each for at, each in enumerate(run.refinement.member_weights)}
    tensors = {f"{part}/{name}": np.array(array) for part, own in weights.items() for name, array in own.items()}
    tensors |= {} if run.interpreter.prior is None else {"answer_prior": run.interpreter.prior}
    model = None if settings.fine_tunes else refinement.fitted.model
    return Finished(
        labels,
        layout,
        summary,
        model,
        tensors,
        refinement.fitted.evidence,
        empty_class=refinement.k if run.has_empty_group else None,
    )


def _candidates(run: ClusterRun) -> list[dict[str, Any]]:
    """The choice first."""
    counts, k = run.starts.cluster_counts(run.settings), run.refinement.k
    chosen = next((asdict(each) for each in counts.candidates if each.k == k), {"k": k})
    return [chosen, *map(asdict, counts.runners_up(k))]


def cluster_scores(counts: Counts, are_own_classes: bool) -> dict[str, Any]:
    """Unlabelled nodes are not scored."""
    of_start = _by_given_label(counts.start, "start")
    return {
        "start": all_scores(of_start, counts.between_at_start),
        "final": all_scores(_by_given_label(counts.final, "best"), counts.between),
        "answers": _answer_scores(counts.asked[counts.asked["given_label"] >= 0], of_start, are_own_classes),
    }


def _answer_scores(asked: pd.DataFrame, of_start: np.ndarray, are_own_classes: bool) -> dict[str, float] | None:
    """How often the answers were right, and the start on the same nodes (the paper's Table 7).

    An abstention counts as wrong. A model's answer is a cluster, which stands for the class that the start's accuracy
    matches it to; a table's labels and a discovered codebook's are matched to the classes in the same way.
    """
    if asked.empty:
        return None
    of_cluster = matching(of_start)
    of_answer = matching(_by_given_label(asked, "llm_label")) if are_own_classes else of_cluster
    return {
        name: float(
            np.average(meant[asked[column].clip(upper=len(meant) - 1)] == asked["given_label"], weights=asked["count"])
        )
        for name, meant, column in (("accuracy", of_answer, "llm_label"), ("start_accuracy", of_cluster, "start"))
    }


def _by_given_label(frame: pd.DataFrame, column: str) -> np.ndarray:
    rows = frame[(frame["given_label"] >= 0) & (frame[column] >= 0)]
    counts = np.zeros([rows[name].to_numpy().max(initial=0) + 1 for name in ("given_label", column)])
    np.add.at(counts, (rows["given_label"], rows[column]), rows["count"])
    return counts


def _links_verdict(run: ClusterRun, weight: float) -> str:
    if not run.graph.edge_counts.kept:
        return "There are no links, so the text alone made the start."
    if run.settings.link_weight is not None:
        return f"The links were given the weight that you set, {weight:g}."
    if weight == 0:
        return "The links do not follow the texts' topics, so the start ignored them."
    if weight < 0.5:
        return "The links tell topics little better than the texts do, so they had a small part in the start."
    return "The links follow the texts' topics, and were relied on."
