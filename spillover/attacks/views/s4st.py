"""S4ST's view: a change of colour or a flip, then each block scaled on its own."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.views.base import View
from spillover.attacks.views.geometry import pixel_centres
from spillover.draws import Draws
from spillover.errors import require

_LEAST_BLOCK = 30 / 224  # of the side


@dataclass
class BlockScaling(View):
    """Cut into 2 × 3 or 3 × 2 blocks. Each shrinks onto black, or shows an enlarged window.

    Args:
        ratio: A block's scale is uniform from 1 / ratio to ratio.
        probability: The chance that a block is scaled at all.
    """

    ratio: float = 1.7
    probability: float = 0.9

    def __post_init__(self) -> None:
        require(self.ratio >= 1, f"ratio must be 1 or more, not {self.ratio}.")

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        rows, _, height, width = images.shape
        tall = draws.uniform(1) < 0.5
        strip, y, top, tallness = (t[:, :, None] for t in _cut(height, tall, draws))
        column, x, left, wideness = (t[:, None] for t in _cut(width, ~tall, draws))
        block = (3 * strip + column).flatten(1)
        scale, scaled, down, across = draws.uniform(4, 9).unbind(1)
        scale = torch.where(
            scaled < self.probability, 1 / self.ratio + scale * (self.ratio - 1 / self.ratio), 1
        )
        scale, down, across = (
            t.gather(1, block).view(rows, height, width) for t in (scale, down, across)
        )
        # Within the block, from 0 to 1. One formula places a shrunken copy and an enlarged window.
        y, x = (y - down * (1 - scale)) / scale, (x - across * (1 - scale)) / scale
        inside = (y >= 0) & (y <= 1) & (x >= 0) & (x <= 1)
        grid = 2 * torch.stack((left + x * wideness, top + y * tallness), -1) - 1
        sampled = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        return sampled * inside[:, None]


def _cut(side: int, in_three: Tensor, draws: Draws) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each pixel along an axis: its piece, its place in it, and that piece's start and
    length."""
    first, second = draws.uniform(2, 1).unbind(1)
    slack = 1 - _LEAST_BLOCK * (2 + in_three)
    lower = _LEAST_BLOCK + slack * first.minimum(second).where(in_three, first)
    upper = (2 * _LEAST_BLOCK + slack * first.maximum(second)).where(in_three, 1)
    edges = torch.cat([torch.zeros_like(lower), lower, upper, torch.ones_like(lower)], 1)
    pixels = pixel_centres(side, edges.device) / side
    piece = (pixels > lower).long() + (pixels > upper)
    start, length = edges.gather(1, piece), edges.diff().gather(1, piece)
    return piece, (pixels - start) / length, start, length


@dataclass
class Jitter(View):
    """One of contrast, brightness and saturation by a factor in [0, 2], or a turn of the hue."""

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        kind = draws.to_device(draws.choice(4)).view(-1, 1, 1, 1)
        amount = draws.uniform(1, 1, 1)
        red, green, blue = images.split(1, 1)
        grey = 0.299 * red + 0.587 * green + 0.114 * blue
        origin = grey.mean((2, 3), keepdim=True) * (kind == 0) + grey * (kind == 2)
        # The hue turns about the axis of greys, in which a third of a turn rolls the channels.
        angle, mean = 2 * torch.pi * amount, images.mean(1, keepdim=True)
        across = (images.roll(1, 1) - images.roll(-1, 1)) / 3**0.5
        turned = mean + (images - mean) * angle.cos() + across * angle.sin()
        return turned.where(kind == 3, origin + 2 * amount * (images - origin)).clamp(0, 1)
