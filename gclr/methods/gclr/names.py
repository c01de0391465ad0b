"""What makes a name worth reading, and names from keywords where the model has none that is."""

import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence

from gclr.codebook import Codebook, Concept, spoken
from gclr.methods.gclr.profiles import Profile
from gclr.views.keywords import stems

NO_CONTENT = Concept(name="No content", description='Blank texts and non-answers, such as "n/a", "none" or "not sure".')
_OF_THE_TASK = "group cluster topic document keyword category class name title field subject json"
_VAGUE = "general miscellaneous various other common related text message question issue item content information"


def is_generic(name: str, keywords: Sequence[str], about: str | None) -> bool:
    """It speaks of the task, or says only what holds for all the documents. Their own keywords always count."""
    words, own = stems(name), stems(" ".join(keywords))
    said = {word for word in words - stems(_VAGUE) - stems(_OF_THE_TASK) - stems(about or "") if not word.isdigit()}
    is_first_keyword = any(stems(keyword) == words for keyword in keywords[:2])
    return bool((words & stems(_OF_THE_TASK)) - own and len(said) < 2) or not (said or is_first_keyword)


def clashes(name: str, others: Collection[str]) -> bool:
    """Whether it has another's words, or one is the other with something added at the end."""
    own = _words(name)
    return any(
        sorted(own) == sorted(theirs) or own[: len(theirs)] == theirs[: len(own)] for theirs in map(_words, others)
    )


def complete_codebook(profiles: Sequence[Profile], concepts: dict[int, Concept], taken: Sequence[str] = ()) -> Codebook:
    """Fill the gaps from keywords. The `concepts` have distinct names, and no new one is like those or the `taken`."""
    names, classes = [*taken, *(each.name for each in concepts.values())], []
    for cluster, profile in enumerate(profiles):
        if (concept := concepts.get(cluster)) is None:
            concept = Concept(name=keyword_name(profile.keywords, names) or _numbered(profile, cluster, names))
            names.append(concept.name)
        classes.append(
            concept.model_copy(update={"description": concept.description or keyword_line(profile.keywords)})
        )
    return Codebook(classes=tuple(classes))


def keyword_name(keywords: Sequence[str], taken: Collection[str] = ()) -> str:
    """The first three keywords, each as a phrase if one has it; or later ones, if that is like a name `taken`."""
    return next((name for name in _keyword_names(keywords) if not clashes(name, taken)), "")


def keyword_line(keywords: Sequence[str]) -> str:
    return f"Keywords: {', '.join(keywords[:6])}." if keywords else ""


def _keyword_names(keywords: Sequence[str]) -> Iterator[str]:
    phrases = (next((other for other in keywords[:5] if stems(word) < stems(other)), word) for word in keywords)
    whole = list(dict.fromkeys(phrases))
    for chosen in itertools.combinations(whole, min(3, len(whole))) if whole else ():
        name = ", ".join(chosen)
        yield name[:1].upper() + name[1:]


def _numbered(profile: Profile, cluster: int, taken: Collection[str]) -> str:
    """For a cluster that no word sets apart."""
    stem = keyword_name(profile.keywords) or "Cluster"
    names = (f"{stem} {number}" for number in itertools.count(cluster))
    return next(name for name in names if spoken(name) not in map(spoken, taken))


@functools.lru_cache(maxsize=2**12)
def _words(name: str) -> list[str]:
    return [word.removesuffix("s") for word in re.split(r"[\s,;:()&/_-]+", name.casefold()) if word not in ("", "and")]
