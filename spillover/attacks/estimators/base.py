"""What an estimator is, and estimators made of others."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.objective import Objective
from spillover.draws import Draws
from spillover.filters import gaussian_blur


class Estimator(ABC):
    @property
    @abstractmethod
    def terms(self) -> int:
        """How many gradients of the surrogate an image costs in a step."""

    @property
    def setup_terms(self) -> int:
        """How many more it costs once, before the first step."""
        return 0

    @abstractmethod
    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        """The direction in which each image of `x` should move."""


class Mean(Estimator):
    """A mean of terms, which are computed in chunks."""

    @property
    def samples(self) -> int:
        """How many terms there are, where each takes more than one gradient."""
        return self.terms

    @abstractmethod
    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        """Term `number[i]` for each row i of `x`. The rows of one image share their draws."""

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        total = torch.zeros_like(x)
        for numbers in objective.chunks(self.samples):
            copies = len(numbers)
            rows = x.repeat(copies, 1, 1, 1).requires_grad_()
            terms = self.term(
                rows, numbers.repeat_interleave(len(x)), objective, draws.repeat(copies)
            )
            total += terms.unflatten(0, (copies, len(x))).sum(0)
        return total / self.samples


@dataclass
class Pooled(Estimator):
    """The mean of all the terms of several estimators."""

    parts: list[Estimator]

    @property
    def terms(self) -> int:
        return sum(part.terms for part in self.parts)

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        sums = [part.terms * part(x, objective, draws.fork(i)) for i, part in enumerate(self.parts)]
        return torch.stack(sums).sum(0) / self.terms


@dataclass
class _Wrapper(Estimator):
    inner: Estimator

    @property
    def terms(self) -> int:
        return self.inner.terms

    @property
    def setup_terms(self) -> int:
        return self.inner.setup_terms


@dataclass
class Smoothed(_Wrapper):
    """TIM: blur the estimate with a size × size Gaussian that spans ±3σ."""

    size: int = 15

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        return gaussian_blur(self.inner(x, objective, draws), self.size, max(self.size - 1, 1) / 6)


@dataclass
class PatchOut(_Wrapper):
    """Estimate at a point that keeps the perturbation on only some patches.

    Args:
        kept: The share of the patches that keep it.
        patch: A patch's side in pixels.
        through_mask: Pass the gradient through the mask, so that only those patches move.
        l2_weight: The weight of ‖δ‖₂ in the maximised loss.
    """

    kept: float = 130 / 196
    patch: int = 16
    through_mask: bool = False
    l2_weight: float = 0.0

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        height, width = x.shape[-2:]
        rows, columns = math.ceil(height / self.patch), math.ceil(width / self.patch)
        mask = draws.patches(rows, columns, round(self.kept * rows * columns), self.patch)
        mask = mask[..., :height, :width]
        estimate = self.inner(x.where(mask, objective.clean), objective, draws)
        outwards = F.normalize((x - objective.clean).flatten(1)).view_as(x)  # ∂‖δ‖₂/∂δ
        return (estimate * mask if self.through_mask else estimate) + self.l2_weight * outwards
