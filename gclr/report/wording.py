"""A run's summary in plain words and a small table, the same in the terminal and on the page."""

from typing import Any

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "nmi": "NMI",
    "ari": "ARI",
    "f1": "Macro-F1",
    "conductance": "Conductance",
    "modularity": "Modularity",
}
SCORE_NAMES = METRIC_NAMES | {
    "label_free": "Label-free score",
    "answer_accuracy": "Answers right",
    "validation_accuracy": "Validation accuracy",
    "llm_accuracy": "Predictor, held out",
}


def score_rows(summary: dict[str, Any]) -> list[list[str]]:
    """A header, then the scores before and after feedback, in percent. Empty without labels and links."""
    metrics = summary["metrics"]
    known = [name for name in METRIC_NAMES if metrics["final"][name] is not None]
    stages = {"Start": metrics["start"], "Final": metrics["final"]}
    rows = [[stage, *(f"{100 * scores[name]:.1f}" for name in known)] for stage, scores in stages.items()]
    return [["Scores, %", *(METRIC_NAMES[name] for name in known)], *rows] if known else []


def findings(summary: dict[str, Any]) -> list[str]:
    llm, lines = summary["llm"], []
    if summary["k_candidates"]:
        chosen, *others = (f"{each['k']} ({each['modularity']:.3f})" for each in summary["k_candidates"])
        runners_up = f" Runners-up: {', '.join(others)}." if others else ""
        lines.append(f"Chose k = {chosen}, the fewest clusters with nearly the best modularity.{runners_up}")
    lines += [summary["links"]["verdict"], summary["trust"]["verdict"]]
    if summary["members"]:
        alphas = [member["alpha"] for member in summary["members"]]
        lines.append(f"Feedback (mean α {sum(alphas) / len(alphas):.2f}) moved {summary['moved']:,} nodes.")
    if scores := summary["metrics"]["answers"]:
        lines.append(
            f"By the label column, {scores['accuracy']:.0%} of the answers were right, "
            f"and the start on {scores['start_accuracy']:.0%} of the same nodes."
        )
    if empty := sum(cluster["size"] == 0 for cluster in summary["classes"]):
        lines.append(f"{empty} of the {summary['k']} clusters ended empty; a smaller k may suit this graph.")
    if llm["asked"] or llm["model"]:
        lines.append(calls_line(llm))
    return lines


def calls_line(llm: dict[str, Any]) -> str:
    calls = f" Model calls: {llm['calls']:,} made, {llm['cached']:,} from the cache, {llm['failed']:,} failed."
    return f"Asked about {llm['asked']:,} nodes; {llm['answered']:,} got an answer.{calls if llm['model'] else ''}"


def trust_lines(summary: dict[str, Any]) -> list[str]:
    trust = summary.get("trust")
    if not trust or not trust["significance"]:
        return []
    return [
        f"Trust was {trust['weight']:.2f} of 1. Each answer was predicted from the others with a kappa of "
        f"{trust['predictability']:.2f}, and their consistency was {trust['consistency']:.2f}."
    ]


def correction_lines(summary: dict[str, Any]) -> list[str]:
    corrections = summary.get("corrections")
    return [f"Corrected since, and not scored again: {' '.join(corrections)}"] if corrections else []


def cost_rows(summary: dict[str, Any]) -> list[list[str]]:
    """Of the invocation that computed the result."""
    llm = summary.get("llm_first_run", summary["llm"])
    titles = {"asked": "Nodes asked", "calls": "Calls", "cached": "Cached", "failed": "Failed"}
    titles |= {"prompt_tokens": "Tokens read", "output_tokens": "Tokens written"}
    model = llm["model"]["name"] if llm.get("model") else "" if llm["calls"] + llm["cached"] else "None"
    return [["Model", *titles.values()], [model, *(f"{llm[name]:,}" for name in titles)]]


def timings_line(summary: dict[str, Any]) -> str:
    seconds = summary["timings"]
    slowest = [
        f"{name} {seconds[name]:.0f} s" for name in sorted(seconds, key=seconds.get, reverse=True) if seconds[name] >= 1
    ]
    return f"{sum(seconds.values()):.0f} s in all" + (f": {', '.join(slowest)}." if slowest else ".")


def sweep_findings(sweep: dict[str, Any]) -> list[str]:
    winner = "There is no winner." if sweep["best"] is None else f"The winner is {point_name(sweep['standings'][0])}."
    return [
        f"{winner} Settings are ranked by {SCORE_NAMES[sweep['rank_by']]}.",
        f"Scores are in percent: mean ± sd of {len(sweep['seeds'])} seeds.",
    ]


def sweep_rows(sweep: dict[str, Any]) -> list[list[str]]:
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
    flaws = "".join(f" ({standing[flaw]} {flaw})" for flaw in ("failed", "collapsed") if standing[flaw])
    return settings + flaws
