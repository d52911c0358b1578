"""Estimators that sample the image's neighbourhood, whose size follows the budget."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.estimators.base import Estimator, Mean
from spillover.attacks.estimators.sampled import Views
from spillover.attacks.objective import Objective
from spillover.attacks.updates import Update
from spillover.draws import Draws
from spillover.errors import require


@dataclass
class Neighbours(Mean):
    """The mean gradient at `count` points, uniform within `spread` times the budget."""

    count: int
    spread: float

    def __post_init__(self) -> None:
        require(
            self.count >= 1 and self.spread >= 0,
            "neighbours must be 1 or more, and spread 0 or more.",
        )

    @property
    def terms(self) -> int:
        return self.count

    def neighbour(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        noise = 2 * draws.fork(number).uniform(*x.shape[1:]) - 1
        return x + noise * (self.spread * objective.radius(x))

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        return objective.gradient(self.neighbour(x, number, objective, draws), x)


@dataclass
class Flattened(Neighbours):
    """PGN: each neighbour's gradient, averaged with the one a step downhill from it."""

    @property
    def terms(self) -> int:
        return 2 * self.count

    @property
    def samples(self) -> int:
        return self.count

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        near = self.neighbour(x, number, objective, draws)
        first = objective.gradient(near, x)
        stride = objective.per_row(objective.memory["stride"], x)
        return (first + objective.gradient(near - stride * Update().weigh(first), x)) / 2


@dataclass
class _WithNeighbours(Estimator):
    around: Neighbours

    @property
    def terms(self) -> int:
        return 1 + self.around.terms


class Relevance(_WithNeighbours):
    """GRA: blend the gradient with its neighbours' mean, by how far the two agree."""

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        own, around = Views()(x, objective, draws), self.around(x, objective, draws)
        # In float64, since a confident surrogate's gradients are too small to square in float32.
        agreement = F.cosine_similarity(
            own.flatten(1).double(), around.flatten(1).double(), eps=1e-100
        )
        agreement = agreement.float().view(-1, 1, 1, 1)
        return agreement * own + (1 - agreement) * around


class VarianceTuned(_WithNeighbours):
    """VMI-FGSM: the gradient, plus how far the last step's differed from its neighbours' mean."""

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        own = Views()(x, objective, draws)
        estimate = own + objective.memory.get("variance", torch.zeros_like(own))
        objective.memory["variance"] = self.around(x, objective, draws) - own
        return estimate
