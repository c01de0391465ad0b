"""The one model of `cluster`, `label`, `learn` and `assign`: fit it to the evidence, and apply it to any rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import chisquare

from gclr.evidence.agreement import corroboration
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.classifier import Classifier, Fit, fit_classifier
from gclr.evidence.conflicts import conflicts
from gclr.evidence.prior import ClusterPrior, EvenPrior, Prior, WordingPrior
from gclr.evidence.table import Evidence
from gclr.evidence.trust import Findings, Predicted, Trust, chosen_trust, habit, judge
from gclr.io.shards import node_blocks
from gclr.settings.method import METHOD
from gclr.views.hardware import on_cpu_if_out_of_memory, one_blas_thread
from gclr.views.linalg import row_sample
from gclr.views.views import LINK_VIEWS, Views, ViewSource

_JUDGED_CELLS, _JUDGED_ROWS, _COMPARED_NODES = 2_000_000, 20_000, 2000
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
    ceiling: float = 1.0  # below 1 if what it learned from was itself uncertain

    @on_cpu_if_out_of_memory
    @one_blas_thread()
    def probabilities(self, views: Views, by_all: np.ndarray | None = None) -> np.ndarray:
        """[nodes, classes]. `by_all` stands in for that classifier's probabilities."""
        prior, rows = self.prior.probabilities(views), views.rows() if self.by_all or self.by_given else {}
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
        return _hedged(mixed, 1 - self.ceiling * views.familiarity[:, None].clip(_LEAST_FAMILIARITY))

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

    def decide(self, views: Views, rows: np.ndarray, kept: int) -> Beliefs:
        """The likeliest classes of some nodes, each with its row of `settled` weighed in, unless that is -1."""
        beliefs, given_count = self.model.beliefs(views, kept), len(self.settled) - len(self.answers)
        for block in node_blocks(len(views)):
            if len(nodes := block.start + np.flatnonzero(rows[block] >= given_count)):
                answers = rows[nodes] - given_count
                self.weigh_in(beliefs, nodes, self.answers.labels[answers], self.held_out(views.take(nodes), answers))
            nodes = block.start + np.flatnonzero((rows[block] >= 0) & (rows[block] < given_count))
            beliefs.put(nodes, Beliefs.certain(self.settled.labels[rows[nodes]], beliefs.class_count)[:])
        return beliefs

    @cached_property
    def _said(self) -> np.ndarray:
        return np.bincount(self.answers.labels, minlength=self.model.class_count)

    def weigh_in(self, beliefs: Beliefs, nodes: np.ndarray, labels: np.ndarray, predicted: np.ndarray) -> None:
        """Bayes' rule. An answer that stands comes first even if it is not the likeliest, with a low confidence."""
        said = self._said
        by_chance = self.trust.slips * said[labels, None] / said.sum()
        posterior = predicted * ((1 - self.trust.slips) * Beliefs.certain(labels, len(said))[:] + by_chance) + 1e-12
        posterior = _hedged(posterior / posterior.sum(1, keepdims=True), METHOD.steady_errors * (1 - self.trust.slips))
        beliefs.put(nodes, posterior, labels if self.trust.stands else None)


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
) -> Fitted:
    """`prior_saw_answers` says that they were matched to the prior's classes, so agreeing with it proves nothing."""
    given, answers = evidence.given(), evidence.answered()
    of_given = fit_classifier(views, prior, given, class_count) if len(given) else None
    model = Model(class_count, prior, of_given.classifier if of_given else None)
    if not len(answers):
        return Fitted(model, evidence, Trust(0.0, "There were no answers."))
    both = answers.then(given)
    of_all = fit_classifier(views, prior, both, class_count, from_prior=not prior_saw_answers)
    model = replace(model, by_all=of_all.classifier)
    if set_trust is not None:
        return Fitted(
            replace(model, weight=set_trust), evidence, chosen_trust(set_trust, of_all.classifier.slips), of_all
        )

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
        isinstance(prior, ClusterPrior),
        conflicts(views, evidence),
        (predicted(of_all, given, len(answers)), predicted(of_given, given)) if of_given else None,
        isinstance(prior, EvenPrior) and not len(given),
    )
    trust = judge(found, is_doubted)
    if not trust.stands and trust.weight >= 0.5 and trust.slips < 1:  # shown to slip, which it could only suspect
        of_all = fit_classifier(views, prior, both, class_count, not prior_saw_answers, trust.slips)
        model = replace(model, by_all=of_all.classifier)
    frequencies = _frequencies(answers.labels, class_count) if trust.stands and trust.weight < 0.5 else None
    return Fitted(replace(model, weight=trust.weight, frequencies=frequencies), evidence, trust, of_all)


def _hedged(probabilities: np.ndarray, doubt: float | np.ndarray) -> np.ndarray:
    return (1 - doubt) * probabilities + doubt / probabilities.shape[1]


def _corroboration(views: ViewSource, model: Model) -> float:
    """By the classes' wording if they have any, else by what the answers taught."""
    if isinstance(model.prior, WordingPrior):
        return model.prior.corroboration
    if isinstance(model.prior, EvenPrior) or not views.link_weight:
        return 0.0
    sample = views.take(np.arange(min(len(views), _COMPARED_NODES)))
    return corroboration(model.beliefs(sample, 1).best, model.prior.probabilities(sample).argmax(1))


def _frequencies(labels: np.ndarray, class_count: int) -> np.ndarray | None:
    """Only if they are uneven beyond doubt, and the source does not just repeat itself."""
    counts = np.bincount(labels, minlength=class_count)
    if chisquare(counts).pvalue > 1e-4 or (class_count > 2 and counts.max() == len(labels)):
        return None
    return (counts / len(labels)).astype(np.float32)
