"""The summary's `accuracy`, from the audited rows and the labels as they are now."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.evidence.audit import Audit
from gclr.evidence.sets import indicators, mapped
from gclr.io.arrays import padded
from gclr.run.people import design_of
from gclr.run.stored_run import StoredRun
from gclr.run.summary import AccuracySummary


def audited_accuracy(run: StoredRun, labels: pd.DataFrame) -> AccuracySummary | None:
    """`labels` are the run's own. None without an audit."""
    people, summary = run.people, run.summary
    if not people["draw"].count():
        return None
    count, confidence = len(summary.classes), people["confidence"].to_numpy()
    guesses = mapped(padded(pa.array(people["guess"])), summary.places_by_number)
    guessed = (indicators(guesses, count) > 0) & (confidence >= summary.settings.get("min_confidence", 0))[:, None]
    said, is_labelled = indicators(run.sets()[people.index], count) > 0, labels["class"] >= 0
    totals = (np.array([each.size for each in summary.classes]), len(run), int(is_labelled.sum()))
    audit, safe = Audit(said, guessed, confidence, *design_of(people), *totals), None
    if found := audit.safe_confidence():
        accepted = float((is_labelled & (labels["confidence"] >= found[0])).mean())
        safe = asdict(found[1]) | {"confidence": found[0], "accepted": accepted}
    classes = {
        name: {"share": asdict(audit.class_share(at)), "precision": (own := audit.precision(at)) and asdict(own)}
        for at, name in enumerate(summary.names)
    }
    return AccuracySummary.model_validate(asdict(audit.accuracy()) | {"classes": classes, "safe": safe})
