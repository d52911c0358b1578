"""Baselines b, where an integration path starts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from spillover.attacks.views import View
from spillover.budget import WHITE
from spillover.draws import Draws
from spillover.errors import require_count


class Baseline(ABC):
    @abstractmethod
    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        """One baseline for each of the (rows, 3, height, width) images."""


@dataclass
class Black(Baseline):
    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return torch.zeros_like(images)


@dataclass
class UniformNoise(Baseline):
    """An arbitrary baseline, whose path is not monotonic."""

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return draws.uniform(*images.shape[1:])


@dataclass
class Transformed(Baseline):
    """T(x): the start of the non-monotonic segments that MuMoDIG leaves out."""

    view: View

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return self.view(images, draws)


@dataclass
class LowerBoundQuantization(Baseline):
    """LBQ: cut each channel's range at random and drop every value to its region's lower edge.

    The baseline is never above the image, which makes the path monotonic (Proposition 1). The
    cuts are by value, as in the authors' release; the paper describes cuts by rank.

    Args:
        regions: N_R. One region gives the black baseline, as the paper defines it.
    """

    regions: int = 2

    def __post_init__(self) -> None:
        require_count("regions", self.regions, WHITE + 1)

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        if self.regions == 1:
            return torch.zeros_like(images)
        low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
        shares = [draws.uniform(images.shape[1], 1, 1) for _ in range(self.regions - 1)]
        baseline = low
        for cut in low + (high - low) * torch.stack(shares).sort(0).values:
            baseline = torch.where(images >= cut, cut, baseline)
        return baseline
