"""The default start: k-means on diffused features, with a linear head for fine-tuning."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from gclr.evidence.beliefs import Beliefs
from gclr.methods.gclr.ensemble import Member
from gclr.methods.gclr.start import KEPT_CLUSTERS, Objective, Weights
from gclr.settings.method import METHOD
from gclr.views.clusters import closeness, find_centres
from gclr.views.linalg import tensor, unit_rows
from gclr.views.views import GraphViews, Views

_TUNED_SHARPNESS = 2.0  # logits per unit of squared distance, with β = 0
# Penalties on the head's smooth and detailed blocks: with β = 0, and what is added with α = 0.
_SMOOTH_PENALTY, _DETAILED_PENALTY = (0.35, 12.0), (1.0, 400.0)
_STEPS = 40


@dataclass(frozen=True)
class DiffusionStart:
    weights: Weights

    @classmethod
    def fit(cls, views: GraphViews, cluster_count: int, seed: int) -> "DiffusionStart":
        sharpness = np.array([METHOD.cluster_sharpness], np.float32)
        return cls({"centres": find_centres(views, cluster_count, seed), "sharpness": sharpness})

    def beliefs(self, views: Views, *members: Weights) -> Beliefs:
        def mean(rows: slice) -> np.ndarray:
            return np.asarray(sum(self._probabilities(views, weights, rows) for weights in members)) / len(members)

        return Beliefs.collect(mean, len(views), len(self.weights["centres"]), KEPT_CLUSTERS)

    def tune(self, views: GraphViews, objective: Objective, member: Member, own_loss: bool) -> Weights:
        """The more the start weighs, the harder the head is held to it: first the detailed blocks, then the smooth."""
        import torch

        nodes = objective.nodes
        lean = member.beta / max(member.alpha + member.beta, 1e-9)
        smooth, detailed = (least + lean * more for least, more in (_SMOOTH_PENALTY, _DETAILED_PENALTY))
        penalties = {"points": smooth, "diffused": smooth, "features": detailed, "by_links": detailed}
        sharpness = np.array([_TUNED_SHARPNESS + lean * (METHOD.cluster_sharpness - _TUNED_SHARPNESS)], np.float32)
        # Scaling each block by its penalty leaves one plain L2 term, which L-BFGS solves quickly.
        blocks = {
            name: block / np.sqrt(np.float32(penalties[name])) for name, block in self._blocks(views, nodes).items()
        }
        inputs = tensor(np.hstack([*blocks.values(), np.full((len(nodes), 1), smooth**-0.5, np.float32)]))
        near = tensor(self._closeness(views, nodes))
        head = torch.zeros(inputs.shape[1], near.shape[1], device=inputs.device, requires_grad=True)
        optimiser = torch.optim.LBFGS([head], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimiser.zero_grad()
            logits = float(sharpness[0]) * near + inputs @ head
            total = objective.value(logits) + head.square().sum() / (2 * objective.answer_count)
            if own_loss:  # k-means' own: the expected squared distance to the centre
                total = total - (logits.softmax(1) * near).sum(1).mean()
            total.backward()
            return total

        optimiser.step(loss)
        *parts, bias = np.split(head.numpy(force=True), np.cumsum([block.shape[1] for block in blocks.values()]))
        tuned = {name: part * penalties[name] ** -0.5 for name, part in zip(blocks, parts, strict=True)}
        return self.weights | tuned | {"bias": bias[0] * smooth**-0.5, "sharpness": sharpness}

    def _probabilities(self, views: Views, weights: Weights, rows: slice) -> np.ndarray:
        logits = weights["sharpness"] * self._closeness(views, rows)
        if "bias" in weights:
            logits += weights["bias"] + sum(block @ weights[name] for name, block in self._blocks(views, rows).items())
        return softmax(logits, axis=1)

    def _closeness(self, views: Views, nodes: np.ndarray | slice) -> np.ndarray:
        centres = self.weights["centres"]
        return closeness(views.coarse(len(centres), nodes), centres)

    def _blocks(self, views: Views, nodes: np.ndarray | slice) -> dict[str, np.ndarray]:
        by_links = views.over_links.get("far_links", views.diffused)
        return {
            "points": views.coarse(len(self.weights["centres"]), nodes),
            "diffused": views.diffused[nodes],
            "features": views.features[nodes],
            "by_links": unit_rows(by_links[nodes].astype(np.float32)),
        }
