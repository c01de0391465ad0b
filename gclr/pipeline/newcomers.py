"""A stored run's beliefs about nodes that it has not seen."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Model, fit
from gclr.evidence.prior import EvenPrior
from gclr.evidence.regression import MOST_LANDMARKS, varied_rows
from gclr.evidence.table import GIVEN, Evidence
from gclr.io.texts import Texts
from gclr.run.numbering import places_by_number
from gclr.run.saved_model import Space
from gclr.run.stored_run import StoredRun
from gclr.views.features import Features
from gclr.views.linalg import row_blocks
from gclr.views.views import build_views

_IMITATED_NODES = 10_000


def place_newcomers(run: StoredRun, texts: Texts, vectors: np.ndarray | None, links: sp.csr_array) -> Beliefs:
    """Their likeliest class, as a place among today's. `links` is [new nodes, the run's and then the new nodes]."""
    space = _with_viewer(run)
    assert space.viewer is not None
    own = space.featuriser.features(texts, vectors)
    views, model = space.viewer.views_of_new(own, links, space.over_links), space.model
    if model is None or _has_outgrown_its_model(run):
        model, places = _imitation(run, space), list(range(len(run.classes)))
        views = replace(views, own=replace(own, kinds={}))  # the run keeps only its nodes' joined features
    else:
        places = places_by_number(run.summary)
        if space.wording is not None:
            views = replace(views, likeness=space.wording.of(texts, own.kinds.get("embedding")))
    merging = sp.csr_array((np.ones(len(places), np.float32), (range(len(places)), places)))
    beliefs = Beliefs.empty(len(views), len(run.classes), 1)
    for rows in row_blocks(len(views), MOST_LANDMARKS):
        beliefs.put(rows, model.probabilities(views, rows) @ merging)
    return beliefs


def _has_outgrown_its_model(run: StoredRun) -> bool:
    return any(each.get("split_from") for each in run.classes) or bool((run.assignments["source"] == "person").any())


def _with_viewer(run: StoredRun) -> Space:
    space = run.required_space()
    if space.viewer is not None:
        return space
    own = replace(space.own, joined=space.own.joined.astype(np.float32))
    views = build_views(run.adjacency, own, run.summary["settings"].get("link_weight"))
    return replace(space, own=views.own, over_links=views.over_links, viewer=views.viewer)


def _imitation(run: StoredRun, space: Space) -> Model:
    """The model, fitted to the run's own labels. It is no surer than the run was."""
    assert space.viewer is not None
    places, class_count = run.places(), len(run.classes)
    if not len(labelled := np.flatnonzero(places >= 0)):
        raise GclrError("No node of the run has a label, so there is nothing to go by.")
    groups = 2 * places[labelled] + (run.assignments["source"] == "person").to_numpy()[labelled]
    nodes = labelled[varied_rows(groups, _IMITATED_NODES)]
    own = Features(space.own.joined[nodes].astype(np.float32), {}, space.own.text_hashes[nodes])
    over_links = {name: view[nodes] for name, view in space.over_links.items()}
    views = space.viewer.views(own, space.viewer.anchors.look_up(own), over_links, np.zeros(len(nodes), bool))
    evidence = Evidence.of(np.arange(len(nodes)), places[nodes], GIVEN)
    sureness = (run.assignments["confidence"].mean() - 1 / class_count) / (1 - 1 / class_count)
    return replace(fit(views, EvenPrior(class_count), evidence, class_count).model, ceiling=max(sureness, 0.01))
