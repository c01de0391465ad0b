"""The default start: k-means on diffused features, with a linear head for feedback to train."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax

from gclr.clustering.metrics import modularity
from gclr.feedback.ensemble import Member
from gclr.feedback.finetune import KEPT_CLUSTERS, Objective, Weights
from gclr.graph.beliefs import Beliefs
from gclr.graph.diffusion import diffuse, nearest_neighbours, search_cells
from gclr.graph.kmeans import kmeans
from gclr.graph.linalg import tensor, unit_rows
from gclr.graph.views import Views, neighbour_count

_RESTARTS = 16
_SHARPNESS, _TUNED_SHARPNESS = 6.0, 2.0  # logits per unit of squared distance: the start's, and with β = 0
_STEPS = 40


def sharpened(views: Views, cluster_count: int) -> np.ndarray:
    """The diffused features, drawn towards their nearest neighbours so that k-means follows dense regions."""
    points = views.coarse(cluster_count)
    count = neighbour_count(len(points), max(1, min(60, len(points) // (2 * cluster_count))))
    for cell in search_cells(points):
        points[cell] = unit_rows(diffuse(points[cell], nearest_neighbours(points[cell], count), 0.35, steps=10))
    return points


def best_kmeans(views: Views, points: np.ndarray, count: int, seed: int, restarts: int = _RESTARTS) -> np.ndarray:
    """The centres of the restart that is most compact and, as far as the links are trusted, cuts the fewest."""
    runs = [kmeans(points, count, int(state)) for state in np.random.SeedSequence(seed).generate_state(restarts)]
    spread = np.array([((points - centres[nearest]) ** 2).sum() for centres, nearest in runs])
    fit = np.array([modularity(nearest, views.blended) for _, nearest in runs])
    centres, nearest = runs[(views.link_weight * fit / (fit.std() + 1e-9) - spread / (spread.std() + 1e-9)).argmax()]
    return centres[np.argsort(-np.bincount(nearest, minlength=count), kind="stable")]


@dataclass(frozen=True)
class DiffusionStart:
    points: np.ndarray
    weights: Weights

    @classmethod
    def fit(cls, views: Views, cluster_count: int, seed: int) -> "DiffusionStart":
        points = sharpened(views, cluster_count)
        centres = best_kmeans(views, points, cluster_count, seed)
        return cls(points, {"centres": centres, "sharpness": np.array([_SHARPNESS], np.float32)})

    def beliefs(self, views: Views, *members: Weights) -> Beliefs:
        def mean(rows: slice) -> np.ndarray:
            return np.asarray(sum(self._probabilities(views, weights, rows) for weights in members)) / len(members)

        return Beliefs.collect(mean, len(self.points), len(self.weights["centres"]), KEPT_CLUSTERS)

    def of_rows(self, rows: np.ndarray) -> "DiffusionStart":
        return DiffusionStart(self.points[rows], self.weights)

    def tune(self, views: Views, objective: Objective, member: Member, own_loss: bool) -> Weights:
        """The more the start weighs, the harder the head is held to it: first the detailed blocks, then the smooth."""
        nodes = objective.nodes
        lean = member.beta / max(member.alpha + member.beta, 1e-9)
        smooth, detailed = 0.35 + 12 * lean, 1 + 400 * lean
        penalties = {"points": smooth, "diffused": smooth, "features": detailed, "by_links": detailed}
        sharpness = np.array([_TUNED_SHARPNESS + lean * (_SHARPNESS - _TUNED_SHARPNESS)], np.float32)
        # Scaling each block by its penalty leaves one plain L2 term, which L-BFGS solves quickly.
        blocks = {
            name: block[nodes] / np.sqrt(np.float32(penalties[name])) for name, block in self._blocks(views).items()
        }
        inputs = tensor(np.hstack([*blocks.values(), np.full((len(nodes), 1), smooth**-0.5, np.float32)]))
        closeness = tensor(self._closeness(nodes))
        head = torch.zeros(inputs.shape[1], closeness.shape[1], device=inputs.device, requires_grad=True)
        optimiser = torch.optim.LBFGS([head], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimiser.zero_grad()
            logits = float(sharpness[0]) * closeness + inputs @ head
            total = objective.value(logits) + head.square().sum() / (2 * objective.answer_count)
            if own_loss:  # k-means' own: the expected squared distance to the centre
                total = total - (logits.softmax(1) * closeness).sum(1).mean()
            total.backward()
            return total

        optimiser.step(loss)
        *parts, bias = np.split(head.numpy(force=True), np.cumsum([block.shape[1] for block in blocks.values()]))
        tuned = {name: part * penalties[name] ** -0.5 for name, part in zip(blocks, parts, strict=True)}
        return self.weights | tuned | {"bias": bias[0] * smooth**-0.5, "sharpness": sharpness}

    def _probabilities(self, views: Views, weights: Weights, rows: slice) -> np.ndarray:
        logits = weights["sharpness"] * self._closeness(rows)
        if "bias" in weights:
            logits += weights["bias"] + sum(block[rows] @ weights[name] for name, block in self._blocks(views).items())
        return softmax(logits, axis=1)

    def _closeness(self, nodes: np.ndarray | slice) -> np.ndarray:
        """Minus the squared distance to each centre, up to a constant for each node."""
        centres = self.weights["centres"]
        return 2 * self.points[nodes] @ centres.T - (centres**2).sum(1)

    def _blocks(self, views: Views) -> dict[str, np.ndarray]:
        return {
            "points": self.points,
            "diffused": views.diffused,
            "features": views.features,
            "by_links": views.by_links,
        }
