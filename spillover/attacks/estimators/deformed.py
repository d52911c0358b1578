"""DeCowA: gradients through smooth warps, each first adjusted to keep the class."""

from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.estimators.base import Mean
from spillover.attacks.objective import Objective
from spillover.draws import Draws
from spillover.errors import require


@dataclass
class Deformed(Mean):
    """A thin-plate spline on a 3 × 3 grid, of which only the centre moves.

    Args:
        copies: How many warps are drawn.
        reach: The bound on the centre's offset, in half sides.
        rate: The size of the step that adjusts that offset.
    """

    copies: int
    reach: float = 1.0
    rate: float = 0.01

    def __post_init__(self) -> None:
        require(self.copies >= 1, f"copies must be 1 or more, not {self.copies}.")

    @property
    def terms(self) -> int:
        return 2 * self.copies

    @property
    def samples(self) -> int:
        return self.copies

    def term(self, x: Tensor, number: Tensor, objective: Objective, draws: Draws) -> Tensor:
        offset = (self.reach * (2 * draws.fork(number).uniform(2) - 1)).requires_grad_()
        adjusted = offset - self.rate * objective.gradient(deform(x.detach(), offset), offset)
        return objective.gradient(deform(x, adjusted.detach()), x)


def deform(images: Tensor, offset: Tensor) -> Tensor:
    """`offset` is (rows, 2): across, then down."""
    points, pull = (t.to(images.device) for t in _spline(images.shape[2], images.shape[3]))
    return F.grid_sample(images, points + pull * offset[:, None, None], align_corners=False)


@lru_cache(maxsize=2)
def _spline(height: int, width: int) -> tuple[Tensor, Tensor]:
    """Each pixel's place, and the spline that is 1 at the centre and 0 at the other eight knots."""

    def lattice(rows: int, columns: int) -> Tensor:
        y, x = (torch.linspace(-1, 1, count, dtype=torch.float64) for count in (rows, columns))
        return torch.cartesian_prod(y, x).flip(1)

    def basis(points: Tensor) -> Tensor:
        squared = torch.cdist(points, knots) ** 2
        return torch.cat([torch.xlogy(squared, squared), F.pad(points, (1, 0), value=1)], 1)

    knots, points = lattice(3, 3), lattice(height, width)
    system = torch.cat([basis(knots), F.pad(basis(knots)[:, 9:].T, (0, 3))])
    pull = basis(points) @ torch.linalg.inv(system)[:, 4]
    return points.view(height, width, 2).float(), pull.view(height, width, 1).float()
