"""Questions as rows of a table, and the function that turns a batch of them into a Parquet part of answers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from gclr.codebook import Codebook
from gclr.io.caches import Cache, content_key
from gclr.io.storage import Location, parquet_bytes, write_whole
from gclr.llm.model import Engine, LanguageModel
from gclr.llm.prompt import Document, Templates
from gclr.llm.tally import Tally
from gclr.llm.transcript import transcript_bytes
from gclr.methods.vgrl.enhancer import enhance
from gclr.methods.vgrl.neighbourhoods import Neighbourhood
from gclr.methods.vgrl.predictor import Predictor
from gclr.settings import PredictorSettings

QUESTIONS = pa.schema(
    {
        "node": pa.int64(),
        "id": pa.string(),
        "document": pa.string(),
        "openings": pa.list_(pa.string()),
        "linked_classes": pa.list_(pa.string()),
        "offered": pa.list_(pa.int16()),
        "recorded": pa.bool_(),
    }
)
ANSWERS = pa.schema(
    {
        "node": pa.int64(),
        "offered": pa.list_(pa.int16()),
        "scores": pa.list_(pa.float32()),  # of the offered classes, before calibration
        "reasoning": pa.string(),
        "transcript": pa.binary(),  # of a recorded node
    }
)


def question_table(
    nodes: np.ndarray, neighbourhoods: Sequence[Neighbourhood], offered: np.ndarray, recorded: np.ndarray
) -> pa.Table:
    columns = [
        nodes,
        [each.node_id for each in neighbourhoods],
        [each.document.text for each in neighbourhoods],
        [[opening.text for opening in each.openings] for each in neighbourhoods],
        [each.linked_classes for each in neighbourhoods],
        offered.tolist(),
        recorded,
    ]
    return pa.table(columns, schema=QUESTIONS)


@dataclass(frozen=True)
class Answerer:
    """It can be sent to another process, and called from many threads."""

    engine: Engine
    identity: dict[str, Any]
    cache: Cache
    tally: Tally
    templates: Templates
    settings: PredictorSettings
    example: str | None
    codebook: Codebook
    parts: Location

    def __call__(self, questions: pa.Table) -> dict[str, Any]:
        """Leaves a part with the rows that were answered, and reports what they cost."""
        model, rows = LanguageModel(self.engine, self.identity, self.cache, tally=self.tally), questions.to_pylist()
        neighbourhoods = [
            Neighbourhood(
                row["id"],
                Document(row["document"]),
                tuple(map(Document, row["openings"])),
                tuple(row["linked_classes"]),
            )
            for row in rows
        ]
        readings = enhance(model, self.templates, self.settings, neighbourhoods)
        shortlists = [Codebook(classes=tuple(self.codebook.classes[at] for at in row["offered"])) for row in rows]
        predictor = Predictor(model, self.templates, self.settings, self.example)
        answers = [
            row | {"scores": scores, "reasoning": reasoning, "transcript": _transcript(model, row)}
            for row, scores, reasoning in zip(rows, *predictor.raw_scores(shortlists, readings), strict=True)
            if scores is not None
        ]
        if answers:
            # Named by its nodes, so that a batch which is run twice leaves one part.
            name = content_key([row["node"] for row in answers])[:24]
            write_whole(self.parts / f"{name}.parquet", parquet_bytes(pa.Table.from_pylist(answers, ANSWERS)))
        return {"rows": len(rows), "usage": asdict(model.usage), "last": model.last_error}


def _transcript(model: LanguageModel, row: dict[str, Any]) -> bytes | None:
    return transcript_bytes(each for each in model.history if each.subject == row["id"]) if row["recorded"] else None
