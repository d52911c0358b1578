"""BSR's view: blocks of the image, shuffled and rotated."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.views.base import View
from spillover.attacks.views.blocks import block_lengths, rearrange
from spillover.attacks.views.geometry import Rotate
from spillover.draws import Draws


@dataclass
class BlockShuffle(View):
    """BSR: permute the strips and the blocks within each strip, and rotate every block."""

    rotation: Rotate
    splits: int

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        rows, _, height, width = images.shape
        heights, widths = (block_lengths(side, self.splits, draws) for side in (height, width))
        orders = draws.uniform(1 + self.splits, self.splits).argsort()
        angles = self.rotation.angles(draws, self.splits, self.splits)

        # Each row of pixels lies in one strip, and each strip has its own order of columns.
        strip, *vertical = rearrange(heights, orders[:, 0], height)
        block, *horizontal = rearrange(widths[:, None].expand_as(angles), orders[:, 1:], width)
        angle = angles.gather(2, block)
        of_row = (torch.arange(rows, device=images.device)[:, None], strip)
        x, centre_x, reach_x, cos, sin = (
            t[of_row] for t in (*horizontal, angle.cos(), angle.sin())
        )
        y, centre_y, reach_y = (t[..., None] for t in vertical)

        source_x, source_y = cos * x - sin * y, sin * x + cos * y
        (x, fade_x), (y, fade_y) = _within(source_x, reach_x), _within(source_y, reach_y)
        grid = torch.stack(((centre_x + x) * (2 / width), (centre_y + y) * (2 / height)), -1) - 1
        return F.grid_sample(images, grid, align_corners=False) * (fade_x * fade_y)[:, None]


def _within(offset: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
    """Bilinear sampling with black outside a block is its edge's value, faded over one pixel."""
    inside = offset.clamp(-reach, reach)
    return inside, (1 - (offset - inside).abs()).clamp(min=0)
