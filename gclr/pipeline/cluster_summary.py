"""The content of a cluster run's summary.json."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from gclr.codebook import Codebook
from gclr.methods.gclr.metrics import all_scores
from gclr.methods.gclr.profiles import Profile
from gclr.pipeline.cluster_run import ClusterRun
from gclr.run.result import asking_counts, skips, summary_head


def summarise(run: ClusterRun, codebook: Codebook, profiles: Sequence[Profile]) -> dict[str, Any]:
    graph, refinement, settings = run.graph, run.refinement, run.settings
    link_weight = refinement.views.link_weight
    return summary_head("cluster", settings, run.bench) | {
        "k": len(profiles),
        "k_candidates": []
        if settings.k or run.table
        else [asdict(each) for each in run.bench.cluster_counts(settings)],
        "links": {"weight": link_weight, "verdict": _links_verdict(run, link_weight)},
        "trust": asdict(refinement.trust),
        "views": {} if settings.fine_tunes else refinement.fitted.model.view_shares(),
        "members": [asdict(member) for member in refinement.members],
        "moved": int((refinement.clusters != refinement.start_clusters).sum()),
        "classes": [
            {"cluster": cluster, **concept.model_dump(), "size": profile.size, "keywords": list(profile.keywords)}
            for cluster, (concept, profile) in enumerate(zip(codebook.classes, profiles, strict=True))
        ],
        "metrics": {
            "start": all_scores(refinement.start_clusters, graph.adjacency, graph.given_labels),
            "final": all_scores(refinement.clusters, graph.adjacency, graph.given_labels),
            "answers": refinement.answer_scores(graph.given_labels),
        },
        "llm": {
            "model": run.model_spec and asdict(run.model_spec),
            **asking_counts(refinement.answers, refinement.rounds),
            **asdict(run.usage),
            **(skips(run.model.skipped, run.model.last_error) if run.model else skips([], None)),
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
        return "The links do not follow the texts' topics, so the start ignored them."
    if weight < 0.5:
        return "The links tell topics little better than the texts do, so they had a small part in the start."
    return "The links follow the texts' topics, and were relied on."
