"""The one model of `cluster`, `label`, `learn` and `assign`: fit it to the evidence, and apply it to any rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from gclr.evidence.agreement import corroboration
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.classifier import Classifier, Fit, fit_classifier
from gclr.evidence.conflicts import conflicts
from gclr.evidence.kernel import Rows
from gclr.evidence.prior import ClusterPrior, EvenPrior, Prior, WordingPrior, original
from gclr.evidence.sets import indicators
from gclr.evidence.table import Evidence
from gclr.evidence.trust import Findings, Predicted, Trust, chosen_trust, habit, judge
from gclr.io.shards import node_blocks
from gclr.settings.method import METHOD
from gclr.views.hardware import on_cpu_if_out_of_memory, one_blas_thread
from gclr.views.linalg import row_sample, unit_rows
from gclr.views.views import LINK_VIEWS, Views, ViewSource

_JUDGED_CELLS, _JUDGED_ROWS, _COMPARED_NODES = 2_000_000, 20_000, 2000
_MOST_DOUBT_OF_A_SET = 0.4  # so that each label of an answer that stands stays likelier than not
_KEPT_CLASSES = 8
_LEAST_FAMILIARITY = 1e-3  # so that even a blank text has a likeliest class


@dataclass(frozen=True)
class Model:
    """A mixture of two classifiers: one that has learned from the answers too, and one that has not."""

    class_count: int
    prior: Prior
    by_given: Classifier | None = None  # without given labels, the prior takes its place
    by_all: Classifier | None = None
    weight: float = 0.0  # of `by_all`
    frequencies: np.ndarray | None = None  # what answers that teach nothing else still tell of the classes' sizes
    other: int | None = None  # the class for what fits nowhere
    other_share: float = 0.0  # of the texts that are unlike the rest, those that belong there

    @on_cpu_if_out_of_memory
    @one_blas_thread()
    def probabilities(self, views: Views, by_all: np.ndarray | None = None) -> np.ndarray:
        """[nodes, classes]. `by_all` stands in for that classifier's probabilities."""
        prior, rows = self.prior.probabilities(views), self._rows(views)
        mixed = unchecked = _hedged(prior, METHOD.unchecked_errors)
        if self.by_given and self.weight < 1:
            mixed = self.by_given.beside(self.by_given.probabilities(rows, prior), unchecked)
        if self.frequencies is not None:
            mixed = (mixed + 2 * self.frequencies - 2 / self.class_count).clip(0) + 1e-6 * mixed
            mixed /= mixed.sum(1, keepdims=True)
        if self.by_all and self.weight:
            by_all = self.by_all.probabilities(rows, prior) if by_all is None else by_all
            by_all = _hedged(by_all, min(self.by_all.slips, METHOD.most_slips_as_errors))
            mixed = self.weight * self.by_all.beside(by_all, unchecked) + (1 - self.weight) * mixed
        doubt = 1 - views.familiarity[:, None].clip(_LEAST_FAMILIARITY)
        hedged = (1 - doubt) * mixed + doubt * (1 - self.other_share) / self.class_count
        if self.other is not None:
            hedged[:, self.other] += doubt[:, 0] * self.other_share
        return hedged

    def _rows(self, views: Views) -> Rows:
        """One that was fitted on a run of format 4 or before knows only the joined features."""
        return views.rows() | {"features": unit_rows(views.features)} if self.by_all or self.by_given else {}

    def leans_on_links(self, link_weight: float) -> bool:
        """Whether the links agree with the text or, failing that, predict the given labels better than it."""
        return link_weight >= 0.5 or sum(self.view_shares().get(name, 0) for name in LINK_VIEWS) > 0.5

    def view_shares(self) -> dict[str, float]:
        """How much each view is worth to the classifier that has the most say; empty if that is the prior."""
        leading = self.by_all if self.weight >= 0.5 else self.by_given
        weights = leading.regression.kernel.view_weights if leading else {}
        return {name: round(weight / sum(weights.values()), 3) for name, weight in weights.items()}

    def beliefs(self, views: Views, kept: int) -> Beliefs:
        """The `kept` likeliest classes."""
        beliefs = Beliefs.empty(len(views), self.class_count, kept)
        for rows in node_blocks(len(views)):
            beliefs.put(rows, self.probabilities(views.take(rows)))
        return beliefs


@dataclass(frozen=True)
class Fitted:
    """A model, with what it learned from and what it made of that."""

    model: Model
    evidence: Evidence
    trust: Trust
    of_all: Fit | None = None  # its first rows are the answers
    of_given: Fit | None = None

    @cached_property
    def answers(self) -> Evidence:
        return self.evidence.answered()

    @cached_property
    def settled(self) -> Evidence:
        """The rows that decide their own nodes: the given labels, then the answers."""
        return self.evidence.given().then(self.answers)

    def held_out(self, views: Views, rows: np.ndarray) -> np.ndarray:
        """The probabilities for these rows of the answers, each as predicted without it. `views` are their nodes'."""
        assert self.of_all is not None
        return self.model.probabilities(views, self.of_all.held_out(rows, self.model.prior.probabilities(views)))

    def labels_held_out(self, views: ViewSource) -> tuple[Evidence, Beliefs]:
        """The given labels and the corrections, and what is predicted of each without it."""
        labelled = self.evidence.given().then(self.evidence.taught())
        learned, first = (self.of_all, len(self.answers)) if self.model.weight >= 0.5 else (self.of_given, 0)

        def chances(rows: slice) -> np.ndarray:
            prior = self.model.prior.probabilities(views.take(labelled.nodes[rows]))
            if learned is None:
                return prior
            return learned.classifier.beside(learned.held_out(first + np.arange(len(labelled))[rows], prior), prior)

        return labelled, Beliefs.collect(chances, len(labelled), self.model.class_count, _KEPT_CLASSES)

    def decide(self, views: Views, rows: np.ndarray, kept: int) -> Beliefs:
        """The likeliest classes of some nodes, each with its row of `settled` weighed in, unless that is -1."""
        beliefs, given_count = self.model.beliefs(views, kept), len(self.settled) - len(self.answers)
        for block in node_blocks(len(views)):
            if len(nodes := block.start + np.flatnonzero(rows[block] >= given_count)):
                answers = rows[nodes] - given_count
                self.weigh_in(beliefs, nodes, self.answers.where(answers), self.held_out(views.take(nodes), answers))
            nodes = block.start + np.flatnonzero((rows[block] >= 0) & (rows[block] < given_count))
            given = self.settled.where(rows[nodes])
            beliefs.put(nodes, indicators(given.sets, beliefs.class_count), given.labels)
        return beliefs

    @cached_property
    def _said(self) -> np.ndarray:
        return np.bincount(self.answers.labels, minlength=self.model.class_count)

    def weigh_in(self, beliefs: Beliefs, nodes: np.ndarray, answers: Evidence, predicted: np.ndarray) -> None:
        """Bayes' rule. An answer that stands comes first even if it is not the likeliest, with a low confidence."""
        said, labels, slips = self._said + 1e-9, answers.labels, self.trust.slips
        named = indicators(answers.sets, len(said))
        if answers.is_multi_label:
            doubt = min(slips, _MOST_DOUBT_OF_A_SET) if self.trust.stands else slips
            posterior = (1 - doubt) * named + doubt * predicted
        else:
            posterior = predicted * ((1 - slips) * named + slips * said[labels, None] / said.sum()) + 1e-12
            posterior /= posterior.sum(1, keepdims=True)
        beliefs.put(
            nodes, _hedged(posterior, METHOD.steady_errors * (1 - slips)), labels if self.trust.stands else None
        )


@on_cpu_if_out_of_memory
@one_blas_thread()
def fit(
    views: ViewSource,
    prior: Prior,
    evidence: Evidence,
    class_count: int,
    set_trust: float | None = None,
    is_doubted: bool = False,
    prior_saw_answers: bool = False,
    other: int | None = None,
) -> Fitted:
    """`prior_saw_answers` says that they were matched to the prior's classes, so agreeing with it proves nothing."""
    judges, answers = evidence.given(), evidence.answered()
    given = judges.then(evidence.taught())
    of_given = fit_classifier(views, prior, given, class_count) if len(given) else None
    model = Model(class_count, prior, of_given.classifier if of_given else None, other=other)
    if other is not None:
        model = replace(model, other_share=_other_share(views, answers.then(given) if not is_doubted else given, other))
    if not len(answers):
        return Fitted(model, evidence, Trust(0.0, "There were no answers."), None, of_given)
    both = answers.then(given)
    of_all = fit_classifier(views, prior, both, class_count, from_prior=not prior_saw_answers)
    model = replace(model, by_all=of_all.classifier)
    if set_trust is not None:
        trust = chosen_trust(set_trust, of_all.classifier.slips)
        return Fitted(replace(model, weight=set_trust), evidence, trust, of_all, of_given)

    judged = min(_JUDGED_CELLS // class_count, _JUDGED_ROWS)

    def predicted(fit: Fit, part: Evidence, first_row: int = 0) -> Predicted:
        rows = row_sample(len(part), judged)
        by_prior = prior.probabilities(views.take(part.nodes[rows]))
        return Predicted.of(part.labels[rows], fit.held_out(first_row + rows, by_prior))

    rounds = answers.rounds[row_sample(len(answers), judged)]
    found = Findings(
        class_count,
        predicted(of_all, answers),
        rounds == rounds.min(),
        of_all.classifier.slips,
        habit(
            of_all.classifier.regression.kernel, views.link_weight * _corroboration(views, replace(model, weight=1.0))
        ),
        isinstance(original(prior), ClusterPrior),
        conflicts(views, evidence),
        (predicted(of_all, judges, len(answers)), predicted(of_given, judges)) if of_given and len(judges) else None,
        isinstance(prior, EvenPrior) and not len(given),
    )
    trust = judge(found, is_doubted)
    if not trust.stands and trust.weight >= 0.5 and trust.slips < 1:  # shown to slip, which it could only suspect
        of_all = fit_classifier(views, prior, both, class_count, not prior_saw_answers, trust.slips)
        model = replace(model, by_all=of_all.classifier)
    frequencies = _frequencies(answers.labels, class_count) if trust.stands and trust.weight < 0.5 else None
    return Fitted(replace(model, weight=trust.weight, frequencies=frequencies), evidence, trust, of_all, of_given)


def _hedged(probabilities: np.ndarray, doubt: float | np.ndarray) -> np.ndarray:
    return (1 - doubt) * probabilities + doubt / probabilities.shape[1]


def _other_share(views: ViewSource, evidence: Evidence, other: int) -> float:
    evidence = evidence.where(row_sample(len(evidence), _JUDGED_ROWS))
    doubt, (there, elsewhere) = 1 - views.take(evidence.nodes).familiarity, METHOD.other_pseudo_counts
    return float((doubt[evidence.labels == other].sum() + there) / (doubt.sum() + there + elsewhere))


def _corroboration(views: ViewSource, model: Model) -> float:
    """By the classes' wording if they have any, else by what the answers taught."""
    if isinstance(prior := original(model.prior), WordingPrior):
        return prior.corroboration
    if isinstance(model.prior, EvenPrior) or not views.link_weight:
        return 0.0
    sample = views.take(np.arange(min(len(views), _COMPARED_NODES)))
    return corroboration(model.beliefs(sample, 1).best, model.prior.probabilities(sample).argmax(1))


def _frequencies(labels: np.ndarray, class_count: int) -> np.ndarray | None:
    """Only if they are uneven beyond doubt, and the source does not just repeat itself."""
    counts = np.bincount(labels, minlength=class_count)
    if scipy.stats.chisquare(counts).pvalue > 1e-4 or (class_count > 2 and counts.max() == len(labels)):
        return None
    return (counts / len(labels)).astype(np.float32)
