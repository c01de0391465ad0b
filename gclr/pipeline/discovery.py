"""Discovery in a `cluster` run: draft, try, revise, and then label as `label` does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pydantic
from scipy.special import softmax

from gclr.asking.replies import matrix_of
from gclr.asking.rounds import Rounds
from gclr.asking.selection import Predict, by_model
from gclr.codebook import Codebook, spoken
from gclr.evidence.model import Fitted
from gclr.evidence.table import Evidence
from gclr.evidence.trust import Trust
from gclr.io.arrays import array
from gclr.llm.prompt import Templates
from gclr.llm.requests import Unanswered
from gclr.methods.discovery.author import Author
from gclr.methods.discovery.drafts import Draft, all_of, codebook_of, drafts_of, resized
from gclr.methods.discovery.trial import Trial, carried_over
from gclr.methods.gclr.names import NO_CONTENT, complete_codebook
from gclr.methods.gclr.profiles import Profile
from gclr.methods.gclr.refinement import Refinement
from gclr.methods.gclr.start import KEPT_CLUSTERS
from gclr.pipeline.base_run import BaseRun
from gclr.pipeline.label_run import LabelRun
from gclr.settings import MAX_CLUSTERS, AskingSettings, ClusterSettings, LabelSettings
from gclr.settings.method import METHOD
from gclr.stages.pick import beliefs_of

FEWEST_READ = 20
NONE_OF_THESE = Draft("None of these", "The document clearly belongs in none of the other classes.")
_HOSTED_CONTEXT_TOKENS = 32_768
_DRAFTED_CHARACTERS = 400
_DRAFTS = pydantic.TypeAdapter(list[Draft])


def sample_size(budget: int, class_count: int) -> int:
    """Those whom the codebook is written from. The rest of the budget is for the doubtful ones."""
    wanted = max(round(METHOD.drafted_share * budget), 3 * class_count, 2 * FEWEST_READ)
    return min(wanted, max(METHOD.most_drafted, 5 * class_count), budget)


@dataclass(frozen=True)
class Discovered:
    """It stands where the `Refinement` of a start would."""

    labelling: LabelRun
    codebook: Codebook
    label_names = None
    used_answers = True

    @property
    def k(self) -> int:
        return self.labelling.class_count

    @property
    def fitted(self) -> Fitted:
        return self.labelling.fitted

    @property
    def answers(self) -> Evidence:
        return self.fitted.evidence.asked()

    @property
    def trust(self) -> Trust:
        return self.fitted.trust

    @property
    def rounds(self) -> Rounds:
        return self.labelling.rounds

    @property
    def by_start(self) -> Predict:
        """By the codebook's wording alone."""
        return partial(by_model, self.labelling.start.model, KEPT_CLUSTERS)


class Discovery:
    def __init__(self, run: BaseRun[ClusterSettings], templates: Templates) -> None:
        self._run, self._settings, self._templates = run, run.settings, templates
        self._count: int | None = None  # of the classes, if the user gave one
        model = run.bench.engines.model(run.settings)
        assert model is not None
        self.model = model.optional()
        self.asked = Evidence.none()  # the sample, once the codebook has been tried on it
        self.verdict = ""

    @cached_property
    def author(self) -> Author:
        """A hosted model's context is unknown, and rarely as small as our own engines' by default."""
        settings = self._settings
        is_unknown = settings.is_hosted and "context_tokens" not in settings.model_fields_set
        return self._author(_HOSTED_CONTEXT_TOKENS if is_unknown else settings.context_tokens)

    def run(self, start: Refinement, profiles: Sequence[Profile]) -> Discovered | None:
        """None if the start is to be kept; `verdict` says why."""
        run, by_keywords = self._run, complete_codebook(profiles, {})
        spare = [Draft(each.name, each.description) for each in by_keywords.classes]
        self._count, first = self._settings.k and start.k, sample_size(run.budget, start.k)
        rounds = Rounds(self._settings, run.budget, len(run.pool), start.k, memory=run.memory, sample=first)
        nodes = run.pick(rounds, start.fitted, start.predict)
        with run.progress.stage("write the codebook"):
            texts = run.graph.shown(nodes, self.author.document_characters)
            drafts = self._as_at_first("drafts", self._first_drafts(texts, spare))
        if len(drafts) < 2:
            cause = f" ({self.model.last_error.rstrip('.')})" if self.model.last_error else ""
            self.verdict = f"The model wrote no usable codebook{cause}, so the start's clusters were named instead."
            return None
        trial = self._try(drafts, nodes)
        clusters = beliefs_of(run.views, start.by_start, nodes).best
        if flaw := trial.flaw(drafts, clusters, asks_most=2 * run.budget > len(run.pool)):
            self.verdict = f"The model's own codebook was set aside, and the start kept: {flaw}."
            return None
        with run.progress.stage("revise the codebook"):
            revised = self._as_at_first("revised", self._revised(drafts, trial, texts, spare))
        self.verdict = _verdict(len(nodes), drafts, revised)
        carried = carried_over(trial.said, revised, len(drafts))
        return self._label(codebook_of(revised), replace(self.asked, labels=carried), rounds)

    def _author(self, context_tokens: int) -> Author:
        settings, characters = self._settings, min(self._run.characters, _DRAFTED_CHARACTERS, context_tokens // 16)
        return Author(self.model, self._templates, context_tokens, settings.about, settings.language, characters)

    def _first_drafts(self, texts: list[str], spare: Sequence[Draft]) -> list[Draft]:
        """None at all, unless they hold most of the sample."""
        settings, count = self._settings, self._count
        drafts = self.author.draft(texts, count, settings.levels > 1)
        if self.model.unusable and settings.endpoint and self.author.context_tokens > settings.context_tokens:
            self.author = self._author(settings.context_tokens)
            drafts = self.author.draft(texts, count, settings.levels > 1)
        if 2 * len(all_of(each.members for each in drafts)) < len(texts):
            return []
        if len(self.author.batches(texts)) > 1 or len(drafts) != (count or len(drafts)):
            drafts, spare = self.author.merge(drafts, count), [*drafts, *spare]
        return self._fitted_to_size(drafts, spare)

    def _try(self, drafts: list[Draft], nodes: np.ndarray) -> Trial:
        labelling = self.labelling(codebook_of([*drafts, NONE_OF_THESE]).with_other(NONE_OF_THESE.name), trust=None)
        labelling.ask_about(nodes, 1)
        fitted, replies, self.asked = labelling.fitted, labelling.replies, labelling.fitted.evidence.asked()
        doubts, rows = np.zeros((len(nodes), len(drafts) + 1)), np.searchsorted(nodes, array(replies, "node"))
        if len(rows):
            doubts[rows[:, None], matrix_of(replies, "offered")] = softmax(matrix_of(replies, "scores"), axis=1)
            doubts[rows] += fitted.held_out(labelling.views.take(nodes[rows]), np.arange(len(rows))) / 2
        return Trial(self.asked.labels, doubts, fitted.trust.predictability or 0.0)

    def _revised(self, drafts: list[Draft], trial: Trial, texts: list[str], spare: Sequence[Draft]) -> list[Draft]:
        old = drafts_of(codebook := codebook_of(drafts))
        revised = self.author.revise(codebook, trial, texts, self._count)
        sized = self._fitted_to_size(revised, [*old, *spare], np.append(trial.sizes, len(trial.misfits)))
        return sized if len(sized) >= 2 else old

    def _fitted_to_size(
        self, drafts: list[Draft], spare: Sequence[Draft], sizes: np.ndarray | None = None
    ) -> list[Draft]:
        ours = (spoken(NONE_OF_THESE.name), spoken(NO_CONTENT.name))
        drafts, spare = ([each for each in some if spoken(each.name) not in ours] for some in (drafts, spare))
        return resized(drafts, self._count or min(len(drafts), MAX_CLUSTERS), spare, sizes) if drafts else []

    def _label(self, codebook: Codebook, sample: Evidence, rounds: Rounds) -> Discovered:
        parents, is_waiting = None, False
        try:
            with self._run.progress.stage("revise the codebook"):
                parents = self.author.broaden(codebook) if self._settings.levels > 1 else None
        except Unanswered:  # the questions can go in the same batch file
            is_waiting = True
        labelling = self.labelling(codebook, self._settings.trust)
        labelling.go_on_from(sample, replace(rounds, class_count=labelling.class_count))
        if is_waiting:
            raise Unanswered
        return Discovered(labelling, codebook.under(parents) if parents else codebook)

    def labelling(self, codebook: Codebook, trust: float | None) -> LabelRun:
        shared = {name: getattr(self._settings, name) for name in AskingSettings.model_fields}
        settings = LabelSettings(**shared | {"trust": trust, "templates": None}, codebook=codebook, hide_labels=True)
        return LabelRun(self._run.bench, settings).inside(self._run, self._templates)

    def _as_at_first(self, name: str, drafts: list[Draft]) -> list[Draft]:
        return _DRAFTS.validate_json(self._run.as_at_first(name, _DRAFTS.dump_json(drafts))) if drafts else []


def _verdict(read: int, drafts: Sequence[Draft], revised: Sequence[Draft]) -> str:
    old = {(each.name, each.description) for each in drafts}
    changed = sum((each.name, each.description) not in old for each in revised)
    revision = f"wrote {changed} of them anew" if changed else "changed nothing"
    return f"The model wrote {len(revised)} classes from {read:,} documents. After a trial on those, it {revision}."
