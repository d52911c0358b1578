"""Update rules: how estimates enter the momentum, and how far each pixel steps."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor


@dataclass
class Update:
    """MIM's rule: each estimate counts alike, and every step has one size."""

    def weigh(self, gradient: Tensor) -> Tensor:
        # A flat image or a saturated softmax gives no gradient at all.
        return gradient / gradient.abs().mean((1, 2, 3), keepdim=True).clamp(min=torch.finfo().tiny)

    def stride(self, stride: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """The step size, from the last one and the momentum before and after this estimate."""
        return stride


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


UpdateName = Literal["mim", "unnormalised", "decay-indicator"]
UPDATES: dict[str, type[Update]] = {
    "mim": Update,
    "unnormalised": Unnormalised,
    "decay-indicator": DecayIndicator,
}
