"""Gradient estimators: which direction a step of the attack takes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from spillover.attacks.baselines import Baseline
from spillover.attacks.objective import Objective
from spillover.attacks.views import Identity, View, apply_chosen
from spillover.draws import Draws
from spillover.errors import require


class Estimator(ABC):
    """A mean of terms, each of which costs one gradient of the surrogate."""

    @property
    @abstractmethod
    def terms(self) -> int:
        """How many terms an image has in a step."""

    @abstractmethod
    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        """Term `number[i]` for each row i of `x`. The rows of one image share their draws."""

    def __call__(self, x: Tensor, objective: Objective, draws: Draws, chunk_size: int) -> Tensor:
        """The mean, with at most `chunk_size` rows in the surrogate at once."""
        total = torch.zeros_like(x)
        for numbers in torch.arange(self.terms).split(chunk_size // len(x)):
            copies = len(numbers)
            rows = x.repeat(copies, 1, 1, 1).requires_grad_()
            terms = self.term(
                rows, numbers.repeat_interleave(len(x)), objective, draws.repeat(copies)
            )
            total += terms.unflatten(0, (copies, len(x))).sum(0)
        return total / self.terms


@dataclass
class IntegratedGradients(Estimator):
    """Integrated gradients along straight paths from baselines to views (MuMoDIG, Eq. 3 and 7).

    Args:
        view: The transformation T.
        baseline: Where each path starts.
        transformations: N_T, the number of views besides the image itself.
        baselines: N_B, the number of paths to each view.
        points: N_I, the number of points on each path.
        position: λ, where a point lies within its segment.
    """

    view: View
    baseline: Baseline
    transformations: int
    baselines: int
    points: int
    position: float

    def __post_init__(self) -> None:
        require(
            self.transformations >= 0 and self.baselines >= 1 and self.points >= 1,
            "transformations must be 0 or more, and baselines and points 1 or more.",
        )
        # A point's weight is its place on the path, so a lone point at 0 would give no gradient.
        require(
            0 <= self.position <= 1 and (self.position > 0 or self.points > 1),
            f"position must be in [0, 1], and above 0 for a single point, not {self.position}.",
        )

    @property
    def terms(self) -> int:
        return (self.transformations + 1) * self.baselines * self.points

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        k, path = number % self.points, number // self.points
        q, p = path % self.baselines, path // self.baselines
        draws = draws.fork(p)
        view = apply_chosen([Identity(), self.view], p.clamp(max=1), x, draws)
        baseline = self.baseline(view.detach(), draws.fork(q))
        along = draws.to_device((k + self.position) / self.points).view(-1, 1, 1, 1)
        # As in the authors' release, the gradient flows back through the interpolation and the
        # view to x, while the path that weights it stays in the view's frame.
        gradient = objective.gradient(baseline + along * (view - baseline), x)
        return gradient * (view.detach() - baseline)
