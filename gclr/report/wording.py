"""What every command's summary says in plain words, the same in the terminal and on the page."""

from gclr.run.summary import LlmSummary, Share, Summary
from gclr.settings.method import SAFE_ACCURACY

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "nmi": "NMI",
    "ari": "ARI",
    "f1": "Macro-F1",
    "conductance": "Conductance",
    "modularity": "Modularity",
}
_NAMED_SKIPS = 10
_VIEWS = {
    "embedding": "embeddings",
    "topics": "words",
    "boilerplate": "boilerplate",
    "similar_texts": "similar texts",
    "coarse": "broad topics",
    "near_links": "near links",
    "far_links": "far links",
}


def calls_line(llm: LlmSummary) -> str:
    calls = f" Model calls: {llm.calls:,} made, {llm.cached:,} from the cache, {llm.failed:,} failed."
    return f"Asked about {llm.asked:,} documents; {llm.answered:,} got an answer.{calls if llm.model else ''}"


def set_aside_lines(summary: Summary) -> list[str]:
    if (counts := summary.set_aside) is None:
        return []
    such_as = f" (such as {counts.passages[0]!r}; clean=false keeps it)" if counts.passages else ""
    parts = {
        f"ignored markup or addresses in {counts.markup:,} texts": counts.markup,
        f"ignored boilerplate in {counts.boilerplate:,} texts{such_as}": counts.boilerplate,
        f"counted {counts.near_duplicates:,} near-duplicates once": counts.near_duplicates,
        f"found {counts.non_answers:,} non-answers": counts.non_answers,
    }
    said = ", ".join(part for part, count in parts.items() if count)
    return [f"{said.capitalize()}."] if said else []


def skip_lines(summary: Summary) -> list[str]:
    llm = summary.llm
    if not (count := llm.skipped):
        return []
    named = ", ".join(map(repr, llm.skipped_ids[:_NAMED_SKIPS])) + (", …" if count > _NAMED_SKIPS else "")
    advice = "" if summary.corrections else " The same command with the same --out asks about them again."
    return [
        f"Skipped {count:,} that the model gave no answer for: {named}. The last failure: {llm.last_error}.{advice}"
    ]


def stop_lines(llm: LlmSummary) -> list[str]:
    stopped = (
        f"Asking stopped early, with {llm.unspent:,} of the budget unspent: more such answers "
        "would have been of no use for the other documents. To ask on and follow them, set trust=1."
    )
    return [stopped] if llm.unspent else []


def trust_lines(summary: Summary) -> list[str]:
    trust, lines = summary.trust, []
    if trust.predictability:
        lines.append(
            f"Trust was {trust.weight:.2f} of 1. Each answer was predicted from the others with a kappa of "
            f"{trust.predictability:.2f}."
        )
    if shares := summary.views:
        ranked = sorted(shares, key=shares.__getitem__, reverse=True)
        lines.append(f"The model went by: {', '.join(f'{_VIEWS[name]} {shares[name]:.0%}' for name in ranked)}.")
    return lines


def correction_lines(summary: Summary) -> list[str]:
    corrections = summary.last_corrections
    return [f"Corrected since, and not scored again: {' '.join(corrections)}"] if corrections else []


def cost_rows(llm: LlmSummary) -> list[list[str]]:
    titles = {"asked": "Documents asked", "calls": "Calls", "cached": "Cached", "failed": "Failed"}
    titles |= {"prompt_tokens": "Tokens read", "output_tokens": "Tokens written"}
    model = llm.model["name"] if llm.model else "" if llm.calls + llm.cached else "None"
    return [["Model", *titles.values()], [model, *(f"{getattr(llm, name):,}" for name in titles)]]


def timings_line(seconds: dict[str, float]) -> str:
    slowest = [
        f"{name} {seconds[name]:.0f} s"
        for name in sorted(seconds, key=seconds.__getitem__, reverse=True)
        if seconds[name] >= 1
    ]
    return f"{sum(seconds.values()):.0f} s in all" + (f": {', '.join(slowest)}." if slowest else ".")


def interval(share: Share, digits: int = 0) -> str:
    ends = "" if share.low is None else f" ({100 * share.low:.{digits}f} to {100 * (share.high or 0):.{digits}f})"
    return f"{share.estimate:.{digits}%}{ends}"


def audited_cells(summary: Summary, name: str) -> list[str]:
    """A class's corrected share, and its precision."""
    if summary.accuracy is None:
        return []
    own = summary.accuracy.classes[name]
    return [interval(own.share, 1), interval(own.precision) if own.precision else ""]


def quality_lines(summary: Summary) -> list[str]:
    """Accuracy is claimed only from an audit."""
    unknown = "How many labels are right is not known until a person checks a sample: gclr review RUN --audit."
    if summary.accuracy is None and summary.trust.is_overruled:
        return [unknown, *agreement_lines(summary)]
    return [*audit_lines(summary), *agreement_lines(summary), *[unknown] * (summary.accuracy is None)]


def audit_lines(summary: Summary) -> list[str]:
    if (accuracy := summary.accuracy) is None:
        return []
    safety = f"The sample shows no confidence above which {SAFE_ACCURACY:.0%} of the labels are right."
    if safe := accuracy.safe:
        safety = (
            f"Safe to accept: the {safe.accepted:.0%} of the documents whose confidence is {safe.confidence:g} or "
            f"more. Of those, {interval(safe)} are right."
        )
    method = f"A person checked a random sample of {accuracy.checked:,}; the range in brackets is a 95% interval."
    return [f"{interval(accuracy, 1)} of the labels are right.", method, safety]


def agreement_lines(summary: Summary) -> list[str]:
    if (agreement := summary.agreement) is None:
        return []
    who = "the table of answers says" if summary.last_settings.get("answers") else "the model would say"
    labels = "the last update's labels" if summary.updates else "the labels"
    lines = [f"{interval(agreement, 1)} of {labels} equal what {who}, by {agreement.checked:,} answers."]
    if agreement.low is None:
        when = ", from before the corrections" * bool(summary.last_corrections)
        lines = [f"About {agreement.estimate:.0%} of {labels} equal what {who}, by gclr's own estimate{when}."]
    if summary.trust.is_overruled:
        lines[0] += " Those answers were overruled, so that is no measure of the labels."
    if (target := summary.target) and target.proven:
        lines.append(f"The target of {100 * target.share:g}% is proven, with 95% confidence.")
    elif target:
        cause = "corrections have changed labels since" if summary.last_corrections else "the budget ended first"
        lines.append(f"The target of {100 * target.share:g}% is not proven: {cause}.")
    return lines
