"""A finished label run as Python objects, and as the files of its folder."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import NO_ANSWER
from gclr.io.storage import parquet_bytes
from gclr.llm.completion import stated_confidence
from gclr.llm.transcript import TRANSCRIPT
from gclr.pipeline.label_run import Asking, LabelRun
from gclr.pipeline.label_summary import summarise
from gclr.pipeline.trace import TRACE, trace_writer
from gclr.report.page import REPORT
from gclr.run.evidence_file import EVIDENCE, evidence_bytes
from gclr.run.folder import Content
from gclr.run.result import ASSIGNMENTS, Finished, page_bytes
from gclr.run.saved_model import MODEL, model_bytes

FILES = (ASSIGNMENTS, "codebook.yaml", REPORT, MODEL, TRACE, EVIDENCE, TRANSCRIPT)


def collect(run: LabelRun, asking: Asking, beliefs: Beliefs) -> Finished:
    sure = beliefs.confidence.astype(np.float64) >= run.settings.min_confidence
    classes = np.where(sure, beliefs.best, NO_ANSWER)
    assignments, summary = _assignments(run, asking, beliefs, classes), summarise(run, asking, beliefs, classes)

    def contents() -> Sequence[Content]:
        space = run.bench.space(run.views, run.settings, asking.fitted.model)
        return (
            parquet_bytes(assignments),
            run.codebook.to_yaml().encode(),
            page_bytes(run.bench, space, summary, assignments, run.start_beliefs.best),
            model_bytes({} if asking.liking is None else {"answer_prior": asking.liking}, "label", space),
            _trace(run, asking, beliefs),
            evidence_bytes(run.graph.ids, asking.fitted.evidence, run.settings.asked_source),
            b"".join(asking.replies["transcript"].drop_null().to_pylist()),
        )

    return Finished(assignments, run.codebook, summary, contents)


def _assignments(run: LabelRun, asking: Asking, beliefs: Beliefs, classes: np.ndarray) -> pa.Table:
    count, best = len(run.graph), beliefs.best
    said, is_given = asking.asked.column(count), run.given.column(count) != NO_ANSWER
    stands = (said == best) & (asking.fitted.trust.slips < 1)

    def named(places: np.ndarray) -> pa.Array:
        return pa.array(run.codebook.names, pa.string()).take(pa.array(places, mask=places == NO_ANSWER))

    sources = pa.array(["graph", "given", run.settings.asked_source])
    return pa.table(
        {
            "id": pa.array(run.graph.ids, pa.string()),
            "label": named(classes),
            "confidence": beliefs.confidence.clip(0, 1).astype(np.float64),
            "source": sources.take(np.select([is_given, stands], [1, 2], 0)),
            "llm_label": named(said),
            "predicted_label": named(np.where(is_given, NO_ANSWER, best)),
            "given_label": pa.array(run.graph.given_labels or [None] * count, pa.string()),
        }
    )


def _trace(run: LabelRun, asking: Asking, beliefs: Beliefs) -> Content:
    count, asked = len(run.graph), asking.asked
    is_asked, confidence, reply = np.zeros(count, bool), np.full(count, np.nan), np.full(count, NO_ANSWER)
    is_asked[asked.nodes], confidence[asked.nodes] = True, asked.confidence
    reply[asking.replies["node"].to_numpy()] = np.arange(len(asking.replies))
    columns = {
        "asked": is_asked,
        "answer_confidence": pa.array(stated_confidence(confidence, run.settings.is_hosted), from_pandas=True),
        "reasoning": asking.replies["reasoning"].take(pa.array(reply, mask=reply == NO_ANSWER)),
        "start_class": run.start_beliefs.best,
        "start_confidence": run.start_beliefs.confidence,
    }
    return trace_writer(run.graph, beliefs, columns)
