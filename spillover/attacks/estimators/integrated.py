"""Gradients along paths that end at the image."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from spillover.attacks.baselines import Baseline
from spillover.attacks.estimators.base import Mean
from spillover.attacks.objective import Objective
from spillover.attacks.views import Identity, View, apply_chosen
from spillover.draws import Draws
from spillover.errors import require

_COLOURS = (
    *((0.0, 0.0, 0.0), (0.5, 0.5, 0.5), (1.0, 1.0, 1.0), (0.5, 0.5, 0.0)),
    *((1.0, 1.0, 0.5), (1.0, 0.5, 1.0), (0.5, 1.0, 1.0), (0.0, 0.5, 0.5)),
)
_REACHES = (0.9, 0.925, 0.95, 0.975, 1.0)


@dataclass(kw_only=True)
class IntegratedGradients(Mean):
    """Integrated gradients along straight paths from baselines to views (MuMoDIG, Eq. 3 and 7).

    Args:
        view: The transformation T.
        baseline: Where each path starts.
        transformations: N_T, the number of views besides the image itself.
        baselines: N_B, the number of paths to each view.
        points: N_I, the number of points on each path.
        position: λ, where a point lies within its segment.
        weighted: Differentiate through the interpolation, as the authors' release does, which
            weights each point by its place on the path.
    """

    view: View = field(default_factory=Identity)
    baseline: Baseline
    transformations: int = 0
    baselines: int = 1
    points: int
    position: float
    weighted: bool = True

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
        """One term of Eq. 7's sum over views p and baselines q, of Eq. 3's sum over points k."""
        p, q, k = torch.unravel_index(
            number, (self.transformations + 1, self.baselines, self.points)
        )
        draws = draws.fork(p)
        # x_p = T_p(x_t), where T_0 is the identity.
        x_p = apply_chosen([Identity(), self.view], p.clamp(max=1), x, draws)
        b = self.baseline(x_p.detach(), draws.fork(q))
        path = x_p - b
        # Eq. 3: ∂f(b + (k + λ)/N_I · (x_p − b)), times x_p − b.
        along = draws.to_device((k + self.position) / self.points).view(-1, 1, 1, 1)
        point = b + along * path if self.weighted else x_p - (1 - along) * path.detach()
        # As in the authors' release, the gradient flows back through the view to x_t, while the
        # path that multiplies it stays in the view's frame.
        return objective.gradient(point, x) * path.detach()


@dataclass
class PerturbationPath(Mean):
    """The gradient's mean along the path from the clean image to x, through random views.

    A perturbation that works at a share of its strength has a margin to lose on another model.

    Args:
        view: The transformation T.
        start: Points are uniform from this share of the path to its end.
        copies: How many points are drawn.
    """

    view: View
    start: float
    copies: int = 1

    def __post_init__(self) -> None:
        require(0 <= self.start <= 1, f"start must be from 0 to 1, not {self.start}.")
        require(self.copies >= 1, f"copies must be 1 or more, not {self.copies}.")

    @property
    def terms(self) -> int:
        return self.copies

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        draws = draws.fork(number)
        along = self.start + (1 - self.start) * draws.uniform(1, 1, 1)
        point = objective.per_row(objective.clean, x).lerp(x, along)
        return objective.gradient(self.view(point, draws), point)


@dataclass
class AugmentedPaths(Mean):
    """PAM: gradients at points between the image and each of eight colours.

    How far a path may go, r in [0.9, 1], is where the class is about to be lost. The authors train
    a network to predict that; here each image measures it, so no result depends on other images.

    Args:
        scales: The points on each path.
        paths: How many of the colours are used.
    """

    scales: int = 4
    paths: int = len(_COLOURS)

    def __post_init__(self) -> None:
        require(self.scales >= 1 and 1 <= self.paths <= 8, "PAM needs scales ≥ 1 and 1 to 8 paths.")

    @property
    def terms(self) -> int:
        return self.scales * self.paths

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        ends = objective.once(self.path_ends)  # (paths, images, 3)
        image = torch.arange(len(x)) % ends.shape[1]
        end = ends[draws.to_device(number // self.scales), draws.to_device(image), :, None, None]
        share = draws.to_device(0.5 ** (number % self.scales + 1)).view(-1, 1, 1, 1)
        return objective.gradient(share * x + (1 - share) * end, x)

    @torch.no_grad()
    def path_ends(self, objective: Objective) -> Tensor:
        """r·b for each colour b, with the r that brings the two leading logits closest."""
        clean, classes, ends = objective.clean, objective.classes[:, None], []
        reaches = objective.draws.to_device(torch.tensor(_REACHES))
        for colour in objective.draws.to_device(torch.tensor(_COLOURS[: self.paths])):
            gaps = []
            for r in _REACHES:
                logits = objective.logits((1 - r) * clean + r * colour.view(3, 1, 1))
                runner_up = logits.scatter(1, classes, -torch.inf).amax(1, keepdim=True)
                gaps.append((logits.gather(1, classes) - runner_up).abs())
            ends.append(reaches[torch.cat(gaps, 1).argmin(1), None] * colour)
        return torch.stack(ends)
