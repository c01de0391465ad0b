"""The kinds of call that each command makes, with prompts like theirs. What only a run can learn gets a stand-in."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gclr.codebook import Codebook, Concept
from gclr.evidence.beliefs import Beliefs
from gclr.io.graph import Graph
from gclr.llm.prompt import Document, Prompt
from gclr.llm.requests import Choose
from gclr.methods.gclr.cluster_count import most_clusters
from gclr.methods.gclr.names import complete_codebook
from gclr.methods.gclr.profiles import Profile
from gclr.methods.gclr.questions import offer
from gclr.methods.gclr.start import KEPT_CLUSTERS
from gclr.methods.vgrl.bundles import line_of
from gclr.methods.vgrl.enhancer import SUMMARY_CHARACTERS, Reading, summary_prompt
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.predictor import Predictor
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.discovery import sample_size
from gclr.pipeline.label_run import LabelRun
from gclr.pipeline.learn_run import LearnRun
from gclr.settings.method import METHOD
from gclr.views.keywords import distinctive_keywords
from gclr.views.linalg import row_sample

_SAMPLE, _USUAL_CLASSES = 100, 30
_SENTENCE_CHARACTERS, _REASONING_CHARACTERS = 130, 250  # as models tend to write them


@dataclass(frozen=True)
class Calls:
    what: str
    count: int
    prompts: list[Prompt]
    written_characters: int = 0
    added_characters: int = 0  # of an earlier reply that each prompt will hold
    options: tuple[str, ...] = ()  # of a choice
    bundles: list[Prompt] = field(default_factory=list)  # that may take the place of `bundled` of the prompts
    bundled: int = 0


def cluster_calls(run: ClusterRun) -> Iterator[Calls]:
    """Random groups stand in for the clusters."""
    settings, graph, nodes = run.settings, run.graph, _sample(run.graph)
    if not len(nodes):
        return
    k = settings.k or most_clusters(len(graph))
    if run.discovers:
        yield from _discovery_calls(run, k, nodes)
        return
    shown = min(k, KEPT_CLUSTERS)
    groups = np.resize(nodes, (shown, 5))
    keywords = distinctive_keywords(list(map(graph.texts, groups)))
    profiles = [Profile(words, tuple(group)) for group, words in zip(groups, keywords, strict=True)]
    naming = [run.namer.prompt(name, profiles[0], "A name") for name in ("name", "describe", "rename")]
    yield Calls(
        f"name {'' if settings.k else 'up to '}{k} clusters", run.naming_calls(k), naming, _SENTENCE_CHARACTERS // 2
    )
    if run.most_calls:
        codebook = _described(complete_codebook(profiles, {}), graph, _SENTENCE_CHARACTERS, keep=True)
        beliefs = Beliefs.of(np.full((len(nodes), shown), 1 / shown, np.float32))
        offered = offer(settings, nodes, beliefs, lambda: beliefs)
        questions = run.questioner_of(codebook, profiles, 1.0).questions(graph, nodes, offered)
        count = run.most_calls // (1 + settings.reason)
        yield from _choices("ask about nodes", count, questions, settings.reason)


def _discovery_calls(run: ClusterRun, k: int, nodes: np.ndarray) -> Iterator[Calls]:
    """Without `k`, the model is taken to write a few dozen classes. Merging and revising cost about a draft each."""
    discovery, k = run.new_discovery(), run.settings.k or min(k, _USUAL_CLASSES)
    author, read = discovery.author, sample_size(run.budget, k)
    texts = run.graph.shown(np.resize(nodes, read), author.document_characters)
    prompts = author.draft_prompts(texts, k, is_specific=False)
    calls = len(prompts) + (len(prompts) > 1) + run.settings.levels
    yield Calls("write the codebook", calls, prompts, min(k, read // len(prompts)) * (_SENTENCE_CHARACTERS + 60))
    names = Codebook(classes=tuple(Concept(name=f"The class number {at}") for at in range(k)))
    yield from label_calls(discovery.labelling(_described(names, run.graph, _SENTENCE_CHARACTERS), None))


def learn_calls(run: LearnRun) -> Iterator[Calls]:
    """Every description is taken to be as long as it may get."""
    predictions, summaries, revisions = run.call_limits
    codebook, length = run.prior.codebook, run.settings.description_characters
    yield from _predictor_calls(
        run, _described(codebook, run.graph, length) if run.step_limit else codebook, predictions, summaries
    )
    # Its prompt holds one node and one class; two sentences are the reason and the new description.
    texts = [Prompt((Document.digest(text, run.characters),)) for text in run.graph.texts(_sample(run.graph))]
    yield Calls("revise descriptions", revisions, texts, 2 * _SENTENCE_CHARACTERS, 2 * length + SUMMARY_CHARACTERS)


def label_calls(run: LabelRun) -> Iterator[Calls]:
    """A list of labels is taken to cost as much as a choice."""
    offered = Codebook(
        classes=tuple(run.codebook.classes[at] for at in row_sample(run.class_count, run.settings.shortlist))
    )
    yield from _predictor_calls(run, offered, run.budget, run.budget if run.settings.context == "summary" else 0)


def _predictor_calls(run: LearnRun | LabelRun, codebook: Codebook, predictions: int, summaries: int) -> Iterator[Calls]:
    settings, model = run.settings, run.bench.engines.model(run.settings)
    assert model is not None
    predictor = Predictor(model, run.templates, settings, run.example)
    around = Reader(settings, run.characters).neighbourhoods(run.graph, _sample(run.graph))
    asked_to_sum_up = [summary_prompt(run.templates, settings, each) for each in around]
    yield Calls("sum up neighbours", summaries, asked_to_sum_up, SUMMARY_CHARACTERS * 3 // 4)
    readings = [Reading.of(each, each.document.text[:SUMMARY_CHARACTERS] if summaries else None) for each in around]
    questions = [predictor.question(predictor.options(codebook), reading) for reading in readings]
    *others, last = _choices(
        "predict classes", predictions, questions, settings.reasoning != "none", len(run.example or "")
    )
    if isinstance(run, LabelRun) and (bundler := run.bundler) and predictions > 2 * METHOD.bundle_trial:
        groups = bundler.groups(lines := list(map(line_of, readings)), list(range(len(readings))))
        last = replace(
            last, bundles=[bundler.bundle(lines, rows).prompt for rows in groups], bundled=sum(map(len, groups))
        )
    yield from (*others, last)


def _choices(
    what: str, count: int, questions: list[Choose], reasoned: bool, example_characters: int = 0
) -> Iterator[Calls]:
    prompts, options = [each.prompt for each in questions], questions[0].options if questions else ()
    if reasoned:
        yield Calls("reason first", count, prompts, _REASONING_CHARACTERS, example_characters)
    yield Calls(what, count, prompts, added_characters=_REASONING_CHARACTERS * reasoned, options=options)


def _described(codebook: Codebook, graph: Graph, characters: int, keep: bool = False) -> Codebook:
    """With text of the graph's own, at the length that descriptions will have."""
    filler = Document.excerpt(" ".join(text[:characters] for text in graph.texts(_sample(graph))), characters).text
    descriptions = (f"{filler} {each.description}" if keep else filler for each in codebook.classes)
    return Codebook(
        classes=tuple(Concept(name=n, description=d) for n, d in zip(codebook.names, descriptions, strict=True))
    )


def _sample(graph: Graph) -> np.ndarray:
    return graph.with_text(_SAMPLE)
