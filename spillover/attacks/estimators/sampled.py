"""Plain gradients, averaged over samples around the image."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.estimators.base import Estimator, Mean
from spillover.attacks.objective import Objective
from spillover.attacks.views import Identity, Noise, View
from spillover.budget import WHITE
from spillover.draws import Draws
from spillover.errors import require


@dataclass
class Views(Mean):
    """The mean gradient over random views; by default, just the gradient.

    Args:
        view: The transformation.
        copies: How many views are drawn.
        scales: SIM: take each copy at brightness 1, 1/2, 1/4 and so on.
        through_view: Differentiate through the view; if not, stop at its output, as SSA does.
    """

    view: View = field(default_factory=Identity)
    copies: int = 1
    scales: int = 1
    through_view: bool = True

    def __post_init__(self) -> None:
        require(self.copies >= 1 and self.scales >= 1, "copies and scales must be 1 or more.")

    @property
    def terms(self) -> int:
        return self.copies * self.scales

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        brightness = draws.to_device(0.5 ** (number % self.scales)).view(-1, 1, 1, 1)
        view = self.view(brightness * x, draws.fork(number))
        return objective.gradient(view, x if self.through_view else view)


@dataclass
class Neighbourhood(Estimator):
    """GRA: blend the gradient with its neighbours' mean, by how far the two agree.

    Args:
        neighbours: How many are drawn.
        levels: They are uniform within this many 8-bit levels.
    """

    neighbours: int
    levels: float

    def __post_init__(self) -> None:
        self.around = Views(Noise(self.levels, clip=False), self.neighbours)

    @property
    def terms(self) -> int:
        return 1 + self.neighbours

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        own, around = Views()(x, objective, draws), self.around(x, objective, draws)
        # In float64, since a confident surrogate's gradients are too small to square in float32.
        agreement = F.cosine_similarity(
            own.flatten(1).double(), around.flatten(1).double(), eps=1e-100
        )
        agreement = agreement.float().view(-1, 1, 1, 1)
        return agreement * own + (1 - agreement) * around


@dataclass
class PerturbedOperators(Mean):
    """OPS: every pairing of a step's noises with random operators.

    Args:
        operator: The transformation.
        noises: How many noises a step takes from a pool, which has that many at each radius.
        operators: How many operators each noise gets.
        radii: The noises' bounds, in 8-bit levels.
    """

    operator: View
    noises: int
    operators: int
    radii: list[float]

    def __post_init__(self) -> None:
        require(self.noises >= 1 and self.operators >= 1, "noises and operators must be 1 or more.")

    @property
    def terms(self) -> int:
        return self.noises * self.operators

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        draws = draws.fork(number // self.operators)
        pooled = draws.choice(self.noises * len(self.radii))
        # The pool is never stored: a member is drawn again from the image's own stream.
        pool = objective.draws.repeat(len(x) // len(objective.clean)).fork(pooled)
        radius = draws.to_device(torch.tensor(self.radii)[pooled % len(self.radii)] / WHITE)
        noise = (2 * pool.uniform(*x.shape[1:]) - 1) * radius.view(-1, 1, 1, 1)
        return objective.gradient(self.operator(x + noise, draws.fork(number)), x)
