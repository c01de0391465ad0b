"""The content of a cluster run's summary.json."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from gclr.clustering.metrics import all_scores, answer_scores
from gclr.clustering.profiles import Profile
from gclr.codebook import Codebook
from gclr.workflows.cluster_run import ClusterRun
from gclr.workflows.result import summary_head


def summarise(run: ClusterRun, codebook: Codebook, profiles: Sequence[Profile]) -> dict[str, Any]:
    graph, refinement, settings = run.graph, run.refinement, run.settings
    link_weight = refinement.views.link_weight
    return summary_head("cluster", settings, run.bench) | {
        "k": len(profiles),
        "k_candidates": [] if settings.k else [asdict(each) for each in run.bench.cluster_counts(settings)],
        "links": {"weight": link_weight, "verdict": _links_verdict(run, link_weight)},
        "trust": asdict(refinement.trust),
        "members": [asdict(member) for member in refinement.members],
        "moved": int((refinement.clusters != refinement.start_clusters).sum()),
        "classes": [
            {"cluster": cluster, **concept.model_dump(), "size": profile.size, "keywords": list(profile.keywords)}
            for cluster, (concept, profile) in enumerate(zip(codebook.classes, profiles, strict=True))
        ],
        "metrics": {
            "start": all_scores(refinement.start_clusters, graph.adjacency, graph.given_labels),
            "final": all_scores(refinement.clusters, graph.adjacency, graph.given_labels),
            "answers": answer_scores(refinement.answers, refinement.start_clusters, graph.given_labels),
        },
        "llm": {
            "model": run.model_spec and asdict(run.model_spec),
            "asked": len(refinement.answers),
            "answered": len(refinement.answers.given()),
            **asdict(run.usage),
            "engine_loads": run.bench.engines.loads,
        },
        "timings": run.bench.progress.timings(),
    }


def _links_verdict(run: ClusterRun, weight: float) -> str:
    if run.graph.adjacency.nnz == 0:
        return "There are no links, so the text alone made the start."
    if run.settings.link_weight is not None:
        return f"The links were given the weight that you set, {weight:g}."
    if weight == 0:
        return "The links did not sharpen the groups in the text, so the start ignored them."
    return (
        f"The links agree with the text {'and were relied on' if weight > 0.8 else 'in part, and were used in part'}."
    )
