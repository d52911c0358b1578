"""Update rules: where an attack starts, how estimates move it, and when an image is done."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from spillover.attacks.objective import Objective


class Progress(NamedTuple):
    step: int
    """From 0."""
    steps: int
    decay: float


@dataclass
class Update:
    """MIM's rule: each estimate counts alike, and every step has one size.

    The loop starts `objective.memory` with a "momentum" of zero and the first "stride".
    """

    def start(self, objective: Objective) -> Tensor:
        return objective.clean

    def move(self, x: Tensor, gradient: Tensor, objective: Objective, progress: Progress) -> Tensor:
        """The next point, before it is clipped to the budget."""
        memory, before = objective.memory, objective.memory["momentum"]
        memory["momentum"] = progress.decay * before + self.weigh(gradient)
        memory["stride"] = self.stride(memory["stride"], before, memory["momentum"])
        return x + self.pace(progress) * memory["stride"] * memory["momentum"].sign()

    def pace(self, progress: Progress) -> float:
        """A factor on this step's size alone."""
        return 1.0

    def weigh(self, gradient: Tensor) -> Tensor:
        # A flat image may give no gradient at all.
        return gradient / gradient.abs().mean((1, 2, 3), keepdim=True).clamp(min=torch.finfo().tiny)

    def stride(self, stride: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """The step size, from the last one and the momentum before and after this estimate."""
        return stride

    def settled(self, objective: Objective, progress: Progress) -> Tensor | None:
        """Which images need no more steps, and keep the point at which they were just estimated."""
        return None


@dataclass
class Unnormalised(Update):
    """Estimates enter the momentum at their own size, as in the Logit attack."""

    def weigh(self, gradient: Tensor) -> Tensor:
        return gradient


@dataclass
class DecayIndicator(Update):
    """GRA: a pixel's step shrinks by `factor` whenever its momentum changes sign."""

    factor: float = 0.94

    def stride(self, stride: Tensor, before: Tensor, after: Tensor) -> Tensor:
        return torch.where(before * after < 0, self.factor * stride, stride)


@dataclass
class Slowing(Update):
    """Steps shrink evenly, from 1 + `change` times their size to 1 − `change` times."""

    change: float = 0.7

    def pace(self, progress: Progress) -> float:
        return 1 + self.change * (1 - 2 * progress.step / progress.steps)


@dataclass
class RandomStart(Update):
    """PGD's start: anywhere within the budget."""

    def start(self, objective: Objective) -> Tensor:
        clean = objective.clean
        noise = 2 * objective.draws.fork(-1).uniform(*clean.shape[1:]) - 1
        return objective.clip(clean + objective.radius(clean) * noise)


UpdateName = Literal["mim", "unnormalised", "decay-indicator", "slowing", "random-start"]
UPDATES: dict[str, type[Update]] = {
    "mim": Update,
    "unnormalised": Unnormalised,
    "decay-indicator": DecayIndicator,
    "slowing": Slowing,
    "random-start": RandomStart,
}
