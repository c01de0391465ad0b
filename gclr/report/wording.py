"""What every command's summary says in plain words, the same in the terminal and on the page."""

from gclr.run.summary import LlmSummary, Summary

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
    return f"Asked about {llm.asked:,} nodes; {llm.answered:,} got an answer.{calls if llm.model else ''}"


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
        f"Asking stopped early, with {llm.unspent:,} nodes of the budget unspent: more such answers "
        "would have been of no use for the other nodes. To ask on and follow them, set trust=1."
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
    corrections = summary.corrections
    return [f"Corrected since, and not scored again: {' '.join(corrections)}"] if corrections else []


def cost_rows(llm: LlmSummary) -> list[list[str]]:
    titles = {"asked": "Nodes asked", "calls": "Calls", "cached": "Cached", "failed": "Failed"}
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
