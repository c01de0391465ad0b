"""A finished cluster run as Python objects, and as the files of its folder."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from gclr.codebook import Codebook, Concept
from gclr.feedback.answers import NO_ANSWER
from gclr.llm.transcript import TRANSCRIPT, transcript_bytes
from gclr.progress import Progress
from gclr.report.page import cluster_page
from gclr.runs import FORMAT_VERSION, SUMMARY, RunFolder, json_bytes
from gclr.workflows.cluster_run import ClusterRun
from gclr.workflows.cluster_summary import as_reused, summarise

_ASSIGNMENTS = "assignments.parquet"
FILES = (_ASSIGNMENTS, "codebook.yaml", "report.html", "model.safetensors", "trace.parquet", TRANSCRIPT)


@dataclass(frozen=True)
class ClusterResult:
    assignments: pd.DataFrame
    codebook: Codebook
    summary: dict[str, Any]
    folder: Path | None


def collect(run: ClusterRun, folder: RunFolder | None) -> ClusterResult:
    codebook, profiles = run.final_codebook()
    assignments, summary = _assignments(run, codebook), summarise(run, codebook, profiles)
    if run.model and run.model.usage.failed:
        run.bench.progress.note(f"{run.model.usage.failed:,} model calls failed; the last: {run.model.last_error}")
    if folder is not None:
        examples = [[(run.graph.ids[node], run.graph.texts([node])[0]) for node in each.examples] for each in profiles]
        contents = (
            _parquet(assignments),
            codebook.to_yaml().encode(),
            cluster_page(summary, examples).encode(),
            _model(run),
            _parquet(_trace(run)),
            transcript_bytes(run.model.history if run.model else []),
        )
        folder.write(dict(zip(FILES, contents, strict=True)) | {SUMMARY: json_bytes(summary)}, run.bench.progress)
    return ClusterResult(assignments.to_pandas(), codebook, summary, folder.path if folder else None)


def reuse(folder: RunFolder, progress: Progress) -> ClusterResult | None:
    """The folder's own result, if it is this run's and is whole."""
    edited = folder.users_files()
    if not folder.is_complete or SUMMARY in edited or _ASSIGNMENTS in edited:
        return None
    progress.note(f"{folder.path} already holds this run; nothing was computed again.")
    summary = as_reused(json.loads((folder.path / SUMMARY).read_bytes()))
    folder.write({SUMMARY: json_bytes(summary)}, progress)
    classes = tuple(Concept(name=each["name"], description=each["description"]) for each in summary["clusters"])
    return ClusterResult(pd.read_parquet(folder.path / _ASSIGNMENTS), Codebook(classes=classes), summary, folder.path)


def _assignments(run: ClusterRun, codebook: Codebook) -> pa.Table:
    refinement, names = run.refinement, np.array(codebook.names, object)
    clusters, given = refinement.clusters, refinement.answers.given()
    source, answer = np.full(len(clusters), "graph", object), np.full(len(clusters), None, object)
    answer[given.nodes] = (names if given.label_names is None else np.array(given.label_names, object))[given.labels]
    if refinement.members:
        nodes, meant = refinement.meant()
        source[nodes[meant[np.arange(len(nodes)), clusters[nodes]]]] = "answers" if run.table else "llm"
    return pa.table(
        {
            "id": pa.array(run.graph.ids, pa.string()),
            "label": pa.array(names[clusters], pa.string()),
            "confidence": refinement.probabilities.max(1).clip(0, 1).astype(np.float64),
            "source": pa.array(source, pa.string()),
            "llm_label": pa.array(answer, pa.string()),
            "cluster": clusters,
            "start_cluster": refinement.start_clusters,
        }
    )


def _trace(run: ClusterRun) -> pa.Table:
    refinement, answers = run.refinement, run.refinement.answers
    runner_up = np.argsort(-refinement.probabilities, axis=1, kind="stable")[:, 1]
    asked_in, answer_confidence = np.zeros(len(runner_up), int), np.full(len(runner_up), np.nan)
    asked_in[answers.nodes] = np.repeat(np.arange(len(refinement.rounds_asked)) + 1, refinement.rounds_asked)
    answer_confidence[answers.nodes] = np.where(answers.labels == NO_ANSWER, np.nan, answers.confidence)
    return pa.table(
        {
            "id": pa.array(run.graph.ids, pa.string()),
            "start_confidence": refinement.start_probabilities.max(1),
            "runner_up": runner_up,
            "runner_up_confidence": refinement.probabilities[np.arange(len(runner_up)), runner_up],
            "asked_in_round": pa.array(asked_in, mask=asked_in == 0),
            "answer_confidence": pa.array(answer_confidence, from_pandas=True),
        }
    )


def _model(run: ClusterRun) -> bytes:
    refinement = run.refinement
    parts = {"start": refinement.start.weights} | {
        f"member{at}": each for at, each in enumerate(refinement.member_weights)
    }
    tensors = {f"{part}/{name}": np.array(array) for part, weights in parts.items() for name, array in weights.items()}
    if run.questioner is not None and run.questioner.prior is not None:
        tensors["answer_prior"] = run.questioner.prior
    contiguous = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    return safetensors.numpy.save(contiguous, {"format_version": str(FORMAT_VERSION), "method": run.settings.method})


def _parquet(table: pa.Table) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()
