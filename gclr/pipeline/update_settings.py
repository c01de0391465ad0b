"""An update's settings: those that the run was last labelled with, under the user's own."""

from typing import Any

from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.io.readers.sources import has_no_columns
from gclr.run.stored_run import StoredRun
from gclr.settings import LabelSettings, parse
from gclr.settings.locations import locate
from gclr.settings.shared import NO_MODEL

_FIXED = ("codebook", "other", "multi_label", "min_confidence", "encoder", "link_weight", "clean")
_OF_TABLES = ("id_column", "text_columns", "embedding_column", "label_column", "links_column", "by")
_OF_LABEL_ALONE = ("preset", "query", "rounds", "templates")  # whose values may not suit it if another command had them
_OF_THE_SOURCE = (
    "model",
    "answers",
    "endpoint",
    "batch",
    "calibrate",
    "word_weight",
    "request_fields",
    "model_version",
)


def update_settings(run: StoredRun, graph: Any, given: dict[str, Any], progress: Progress) -> LabelSettings:
    summary, fields = run.summary, LabelSettings.model_fields
    if fixed := [name for name in _FIXED if name in given]:
        raise GclrError(f"An update keeps the run's {fixed[0]}. For another, start a new run.")
    dropped = {"encoding", "other", "endpoint", "batch", *(_OF_TABLES if has_no_columns(graph) else ())}
    dropped |= set(_OF_LABEL_ALONE) if summary.last_step != "label" else set()
    dropped |= {"budget", "rounds", "trust"} if "target" in given else set()
    dropped |= set(_OF_THE_SOURCE) if given.keys() & {"model", "answers"} else set()
    last = summary.last_settings
    own = {name: last[name] for name in last.keys() & fields.keys() - dropped if last[name] != fields[name].default}
    if "target" not in given and (last.get("answers") or "answers" not in given):
        own["budget"] = _as_share(last["budget"], summary.updates[-1].added if summary.updates else len(run))
    if not given.keys() & {"model", "answers"}:
        own["model"] = NO_MODEL if last.get("answers") or not summary.llm.model else summary.llm.model["name"]
        # A folder may be anybody's, and must not decide where texts are sent.
        if (last.get("endpoint") or last.get("batch")) and not given.keys() & {"endpoint", "batch"}:
            way = f"--endpoint {last['endpoint']}" if last.get("endpoint") else "--batch DIR"
            raise GclrError(f"This run asked a hosted model. To ask it again, add {way}; to ask nobody, --model none.")
    if str(given.get("model", "")).lower() == NO_MODEL and "answers" not in given:
        own = {name: value for name, value in own.items() if name not in ("target", "budget", "trust", "rounds")}
    own |= {"codebook": summary.codebook, "encoder": _encoder(run)}
    own |= {"hide_labels": True} if summary.command == "cluster" else {}
    settings = parse(LabelSettings, own | given)
    if isinstance(settings.answers, str) and "answers" not in given and not locate(settings.answers).exists():
        return without_table(settings, "It was no file, or is gone.", progress)
    return settings


def without_table(settings: LabelSettings, cause: str, progress: Progress) -> LabelSettings:
    progress.warn(
        f"Nobody is asked, since the run's table of answers does not serve. {cause} Give --answers or --model."
    )
    return settings.model_copy(update={"answers": None, "target": None, "budget": 0})


def _as_share(budget: int | str, count: int) -> str:
    return budget if isinstance(budget, str) else f"{min(100 * budget / max(count, 1), 100):.4f}%"


def _encoder(run: StoredRun) -> str | None:
    return encoder["name"] if (encoder := run.summary.features.encoder) else run.summary.settings.get("encoder")
