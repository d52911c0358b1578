"""Plain gradients, averaged over samples around the image."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from spillover.attacks.donors import DONORS, donor_images
from spillover.attacks.estimators.base import Mean
from spillover.attacks.objective import Objective
from spillover.attacks.views import Identity, View
from spillover.attacks.views.values import perturb_spectrum
from spillover.draws import Draws
from spillover.errors import require


@dataclass
class Views(Mean):
    """The mean gradient over random views; by default, just the gradient.

    Args:
        view: The transformation.
        copies: How many views are drawn.
        scales: SIM: take each copy at brightness 1, 1/2, 1/4 and so on.
    """

    view: View = field(default_factory=Identity)
    copies: int = 1
    scales: int = 1

    def __post_init__(self) -> None:
        require(self.copies >= 1 and self.scales >= 1, "copies and scales must be 1 or more.")

    @property
    def terms(self) -> int:
        return self.copies * self.scales

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        brightness = draws.to_device(0.5 ** (number % self.scales)).view(-1, 1, 1, 1)
        view = self.view(brightness * x, draws.fork(number))
        return objective.gradient(view, x)


@dataclass
class Spectra(Mean):
    """SSA: the gradient at spectrally perturbed views, with noise as large as the budget."""

    copies: int
    spread: float

    def __post_init__(self) -> None:
        require(self.copies >= 1, f"copies must be 1 or more, not {self.copies}.")

    @property
    def terms(self) -> int:
        return self.copies

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        view = perturb_spectrum(x, objective.radius(x), self.spread, draws.fork(number))
        return objective.gradient(view, view)


@dataclass
class Admixed(Mean):
    """Admix: a share of each of `copies` donor images is added, at `scales` halvings of
    brightness."""

    copies: int
    scales: int
    strength: float

    def __post_init__(self) -> None:
        require(self.copies >= 1 and self.scales >= 1, "copies and scales must be 1 or more.")

    @property
    def terms(self) -> int:
        return self.copies * self.scales

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        chosen = draws.to_device(draws.fork(number // self.scales).choice(DONORS))
        donor = donor_images((x.shape[2], x.shape[3]), x.device)[chosen]
        brightness = draws.to_device(0.5 ** (number % self.scales)).view(-1, 1, 1, 1)
        return objective.gradient(brightness * (x + self.strength * donor), x)


@dataclass
class PerturbedOperators(Mean):
    """OPS: every pairing of a step's noises with random operators.

    Args:
        operator: The transformation.
        noises: How many noises a step takes from a pool, which has that many at each radius.
        operators: How many operators each noise gets.
        radii: The noises' bounds, as multiples of the budget.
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
        radius = draws.to_device(torch.tensor(self.radii)[pooled % len(self.radii)])
        noise = (
            (2 * pool.uniform(*x.shape[1:]) - 1) * radius.view(-1, 1, 1, 1) * objective.radius(x)
        )
        return objective.gradient(self.operator(x + noise, draws.fork(number)), x)
