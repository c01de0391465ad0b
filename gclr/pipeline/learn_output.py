"""A finished learn run as Python objects, and as the files of its folder."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import NO_ANSWER
from gclr.io.storage import parquet_bytes
from gclr.llm.completion import stated_confidence
from gclr.llm.transcript import TRANSCRIPT, transcript_bytes
from gclr.methods.vgrl.labelling import Labelling
from gclr.pipeline.learn_run import LearnRun
from gclr.pipeline.learn_summary import summarise
from gclr.pipeline.trace import TRACE, for_some, trace_writer
from gclr.report.page import REPORT
from gclr.run.folder import Content, json_bytes
from gclr.run.result import ASSIGNMENTS, Finished, page_bytes
from gclr.run.saved_model import MODEL, model_bytes

FILES = (ASSIGNMENTS, "codebook.yaml", "history.json", REPORT, MODEL, TRACE, TRANSCRIPT)


def collect(run: LearnRun, labelling: Labelling) -> Finished:
    assignments = _assignments(run, labelling)
    summary, history = summarise(run, labelling, assignments["label"]), [asdict(step) for step in run.steps]

    def contents() -> Sequence[Content]:
        space = run.bench.space(run.bench.views(run.settings), run.settings, labelling.graph_model)
        return (
            parquet_bytes(assignments),
            run.codebook.to_yaml().encode(),
            json_bytes(history),
            page_bytes(run.bench, space, summary, assignments, history=history),
            model_bytes({"option_prior": run.best.predictions.prior} if run.best else {}, "learn", space),
            _trace(run, labelling),
            transcript_bytes(exchange for model in run.models for exchange in model.history),
        )

    return Finished(assignments, run.codebook, summary, contents)


def _assignments(run: LearnRun, labelling: Labelling) -> pa.Table:
    split, names = run.split, np.array(run.codebook.names, object)
    given, part = np.array(run.graph.given_labels, object), np.full(len(run.graph), None, object)
    part[split.fit.nodes], part[(split.validation + split.spare).nodes], part[split.held_out] = (
        "fit",
        "validation",
        "test",
    )
    learned_from = (part == "fit") | (part == "validation")
    stands = learned_from if run.settings.hide_labels else learned_from | (part == "test")
    predicted, said = names[labelling.probabilities.argmax(1)], labelling.llm_classes
    confidence = labelling.probabilities.max(1).clip(0, 1)
    unknown = labelling.llm_decided & np.isnan(stated_confidence(confidence, run.settings.is_hosted))
    confidence[unknown] = labelling.validation_accuracy["llm"] or 1 / len(names)
    return pa.table(
        {
            "id": pa.array(run.graph.ids, pa.string()),
            "label": pa.array(np.where(stands, given, predicted), pa.string()),
            "confidence": np.where(stands, 1.0, confidence).astype(np.float64),
            "source": pa.array(np.select([stands, labelling.llm_decided], ["given", "llm"], "graph"), pa.string()),
            "llm_label": pa.array(names[said], pa.string(), mask=said == NO_ANSWER),
            "predicted_label": pa.array(predicted, pa.string(), mask=learned_from),
            "given_label": pa.array(given, pa.string()),
            "split": pa.array(part, pa.string()),
        }
    )


def _trace(run: LearnRun, labelling: Labelling) -> Content:
    count, said = len(run.graph), labelling.by_llm
    readings = run.enhancer.read(labelling.asked) if said else []
    stated = stated_confidence(said.probabilities.max(1), run.settings.is_hosted) if said else ()
    of_asked: dict[str, tuple[Any, pa.DataType]] = {
        "answer_confidence": ([None if np.isnan(each) else each for each in stated], pa.float64()),
        "reasoning": (said.reasoning if said else [], pa.string()),
        "matched_words": (said.matched_words if said else [], pa.list_(pa.string())),
        "context": ([each.linked and each.linked.text for each in readings], pa.string()),
    }
    columns = {
        name: for_some(count, dict(zip(labelling.asked.tolist(), values, strict=True)), kind)
        for name, (values, kind) in of_asked.items()
    }
    columns |= {"graph_class": labelling.by_graph.argmax(1), "graph_confidence": labelling.by_graph.max(1)}
    return trace_writer(run.graph, Beliefs.of(labelling.probabilities), columns)
