"""A finished label run as Python objects, and as the files of its folder."""

import numpy as np
import pyarrow as pa

from gclr.feedback.answers import NO_ANSWER
from gclr.labelling.decision import Decision
from gclr.llm.chat import stated_confidence
from gclr.llm.transcript import TRANSCRIPT
from gclr.report.page import REPORT
from gclr.runs import Content, RunFolder
from gclr.storage import parquet_bytes
from gclr.workflows.label_run import Asking, LabelRun
from gclr.workflows.label_summary import summarise
from gclr.workflows.result import ASSIGNMENTS, Result, page_bytes
from gclr.workflows.saved_model import MODEL, Space, model_bytes
from gclr.workflows.trace import TRACE, trace_writer

FILES = (ASSIGNMENTS, "codebook.yaml", REPORT, MODEL, TRACE, TRANSCRIPT)


def collect(run: LabelRun, asking: Asking, decision: Decision, folder: RunFolder | None) -> Result:
    sure = decision.beliefs.confidence.astype(np.float64) >= run.settings.min_confidence
    classes = np.where(sure, decision.beliefs.best, NO_ANSWER)
    assignments, summary = _assignments(run, asking, decision, classes), summarise(run, asking, decision, classes)
    if folder is not None:
        space = run.bench.space(run.settings)
        contents = (
            parquet_bytes(assignments),
            run.codebook.to_yaml().encode(),
            page_bytes(run.bench, space, summary, assignments, run.start_beliefs.best),
            _model(asking, decision, space),
            _trace(run, asking, decision),
            b"".join(asking.replies["transcript"].drop_null().to_pylist()),
        )
        folder.finish(contents, summary, run.bench.progress)
    return Result(assignments.to_pandas(), run.codebook, summary, folder.path if folder else None)


def _assignments(run: LabelRun, asking: Asking, decision: Decision, classes: np.ndarray) -> pa.Table:
    count, best = len(run.graph), decision.beliefs.best
    said, is_given = asking.answers.column(count), run.given.column(count) != NO_ANSWER
    stands = (said == best) & (decision.classifier.weights.answer > 0)

    def named(places: np.ndarray) -> pa.Array:
        return pa.array(run.codebook.names, pa.string()).take(pa.array(places, mask=places == NO_ANSWER))

    sources = pa.array(["graph", "given", "answers" if run.table else "llm"])
    return pa.table(
        {
            "id": pa.array(run.graph.ids, pa.string()),
            "label": named(classes),
            "confidence": decision.beliefs.confidence.clip(0, 1).astype(np.float64),
            "source": sources.take(np.select([is_given, stands], [1, 2], 0)),
            "llm_label": named(said),
            "predicted_label": named(np.where(is_given, NO_ANSWER, best)),
            "given_label": pa.array(run.graph.given_labels or [None] * count, pa.string()),
        }
    )


def _trace(run: LabelRun, asking: Asking, decision: Decision) -> Content:
    count, answers = len(run.graph), asking.answers
    row, asked = np.full(count, NO_ANSWER), np.zeros(count, bool)
    row[answers.nodes[: len(asking.replies)]], asked[asking.nodes] = np.arange(len(asking.replies)), True
    of_reply = pa.array(row, mask=row == NO_ANSWER)
    stated = stated_confidence(answers.said.confidence, run.settings.endpoint)
    columns = {
        "asked": asked,
        "answer_confidence": pa.array(stated, from_pandas=True).take(of_reply),
        "reasoning": asking.replies["reasoning"].take(of_reply),
        "start_class": run.start_beliefs.best,
        "start_confidence": run.start_beliefs.confidence,
    }
    return trace_writer(run.graph, decision.beliefs, columns)


def _model(asking: Asking, decision: Decision, space: Space) -> bytes:
    classifier = decision.classifier
    tensors = {
        "graph/coefficients": classifier.coefficients,
        "graph/sharpness": np.array([classifier.sharpness], np.float32),
    }
    if classifier.hints is not None:
        tensors["hints/classes"] = classifier.hints.classes
        tensors["hints/scores"] = np.float32(classifier.hint_weight) * classifier.hints.probabilities
    return model_bytes(tensors | ({} if asking.prior is None else {"answer_prior": asking.prior}), "label", space)
