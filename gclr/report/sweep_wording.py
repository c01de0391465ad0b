"""The summary of a sweep in plain words and a table."""

from typing import Any

from gclr.report.wording import METRIC_NAMES

SCORE_NAMES = METRIC_NAMES | {
    "label_free": "Label-free score",
    "answer_accuracy": "Answers right",
    "validation_accuracy": "Validation accuracy",
    "llm_accuracy": "Predictor, held out",
}


def findings(sweep: dict[str, Any]) -> list[str]:
    winner = "There is no winner." if sweep["best"] is None else f"The winner is {point_name(sweep['standings'][0])}."
    return [
        f"{winner} Settings are ranked by {SCORE_NAMES[sweep['rank_by']]}.",
        f"Scores are in percent: mean ± sd of {len(sweep['seeds'])} seeds.",
    ]


def score_rows(sweep: dict[str, Any]) -> list[list[str]]:
    def cell(score: list[float] | None) -> str:
        return "" if score is None else f"{100 * score[0]:.1f}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{100 * score[1]:.1f}"

    names = shown_scores(sweep)
    rows = [
        [str(place), point_name(each), *(cell(each["scores"].get(name)) for name in names)]
        for place, each in enumerate(sweep["standings"], 1)
    ]
    return [["#", "Settings", *(SCORE_NAMES[name] for name in names)], *rows]


def shown_scores(sweep: dict[str, Any]) -> list[str]:
    """The score that ranks a sweep, then the main ones that it has."""
    known = {name for standing in sweep["standings"] for name in standing["scores"]}
    others = ("llm_accuracy", "accuracy", "nmi") if "accuracy" in known else ("modularity",)
    return list(dict.fromkeys([sweep["rank_by"], *(name for name in others if name in known)]))


def point_name(standing: dict[str, Any]) -> str:
    settings = ", ".join(f"{name}={str(value)[:40]}" for name, value in standing["settings"].items()) or "as given"
    flaws = "".join(f" ({standing[flaw]} {flaw})" for flaw in ("failed", "collapsed", "stopped") if standing[flaw])
    return settings + flaws
