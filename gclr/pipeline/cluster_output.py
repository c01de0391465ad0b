"""A finished cluster run as Python objects, and as the files of its folder."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gclr.codebook import Codebook
from gclr.evidence.table import NO_ANSWER
from gclr.io.storage import parquet_bytes
from gclr.llm.completion import stated_confidence
from gclr.llm.transcript import TRANSCRIPT, transcript_bytes
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.cluster_summary import summarise
from gclr.pipeline.trace import TRACE, for_some, trace_writer
from gclr.report.page import REPORT
from gclr.run.evidence_file import EVIDENCE, evidence_bytes
from gclr.run.folder import Content
from gclr.run.result import ASSIGNMENTS, Finished, page_bytes
from gclr.run.saved_model import MODEL, Space, model_bytes

FILES = (ASSIGNMENTS, "codebook.yaml", REPORT, MODEL, TRACE, EVIDENCE, TRANSCRIPT)


def collect(run: ClusterRun) -> Finished:
    codebook, profiles = run.final_codebook()
    assignments, summary = _assignments(run, codebook), summarise(run, codebook, profiles)

    def contents() -> Sequence[Content]:
        space = run.bench.space(
            run.refinement.views, run.settings, None if run.settings.fine_tunes else run.refinement.fitted.model
        )
        return (
            parquet_bytes(assignments),
            codebook.to_yaml().encode(),
            page_bytes(run.bench, space, summary, assignments, run.refinement.start_clusters),
            _model(run, space),
            _trace(run),
            evidence_bytes(run.graph.ids, run.refinement.fitted.evidence, run.settings.asked_source),
            transcript_bytes(run.model.history if run.model else []),
        )

    return Finished(assignments, codebook, summary, contents)


def _assignments(run: ClusterRun, codebook: Codebook) -> pa.Table:
    refinement, names = run.refinement, np.array(codebook.names, object)
    clusters, said, meant = refinement.clusters, refinement.answers.answered(), refinement.fitted.evidence.answered()
    source, answer = np.full(len(clusters), "graph", object), np.full(len(clusters), None, object)
    answer[said.nodes] = np.array(refinement.label_names or codebook.names, object)[said.labels]
    if refinement.used_answers:
        source[meant.nodes[meant.labels == clusters[meant.nodes]]] = run.settings.asked_source
    return pa.table(
        {
            "id": pa.array(run.graph.ids, pa.string()),
            "label": pa.array(names[clusters], pa.string()),
            "confidence": refinement.beliefs.confidence.clip(0, 1).astype(np.float64),
            "source": pa.array(source, pa.string()),
            "llm_label": pa.array(answer, pa.string()),
            "cluster": clusters,
            "start_cluster": refinement.start_clusters,
        }
    )


def _trace(run: ClusterRun) -> Content:
    refinement, answers = run.refinement, run.refinement.answers
    count = len(run.graph)
    asked_in, answer_confidence = np.zeros(count, int), np.full(count, np.nan)
    asked_in[answers.nodes] = answers.rounds
    answer_confidence[answers.nodes] = np.where(answers.labels == NO_ANSWER, np.nan, answers.confidence)
    answer_confidence = stated_confidence(answer_confidence, run.settings.is_hosted)
    columns = {
        "answer_confidence": pa.array(answer_confidence, from_pandas=True),
        "reasoning": for_some(count, run.questioner.reasoning if run.questioner else {}, pa.string()),
        "start_confidence": refinement.start_beliefs.confidence,
        "asked_in_round": pa.array(asked_in, mask=asked_in == 0),
    }
    return trace_writer(run.graph, refinement.beliefs, columns)


def _model(run: ClusterRun, space: Space) -> bytes:
    refinement = run.refinement
    parts = {"start": refinement.start.weights} | {
        f"member{at}": each for at, each in enumerate(refinement.member_weights)
    }
    tensors = {f"{part}/{name}": np.array(array) for part, weights in parts.items() for name, array in weights.items()}
    if run.questioner is not None and run.questioner.prior is not None:
        tensors["answer_prior"] = run.questioner.prior
    return model_bytes(tensors, run.settings.method, space)
