"""Views that cut each image into `splits` × `splits` blocks at random."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.views.base import View
from spillover.attacks.views.geometry import Rotate, pixel_centres
from spillover.draws import Draws
from spillover.errors import require


@dataclass
class Blocks(View):
    """Apply `view` to each block, drawn anew every time."""

    view: View
    splits: int

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        host = draws.on_host()
        heights, widths = (block_lengths(side, self.splits, host) for side in images.shape[-2:])
        # Any view may be given, and block sizes differ, so this works an image at a time.
        return torch.cat(
            [
                self._one(image, heights[i].tolist(), widths[i].tolist(), draws[i : i + 1])
                for i, image in enumerate(images.split(1))
            ]
        )

    def _one(self, image: Tensor, heights: list[int], widths: list[int], draws: Draws) -> Tensor:
        streams = iter(draws.fork(torch.arange(self.splits**2)).keys.split(1))
        strips = [
            [
                self.view(block, Draws(next(streams), draws.device))
                for block in strip.split(widths, 3)
            ]
            for strip in image.split(heights, 2)
        ]
        return torch.cat([torch.cat(blocks, 3) for blocks in strips], 2)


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
        strip, *vertical = _rearrange(heights, orders[:, 0], height)
        block, *horizontal = _rearrange(widths[:, None].expand_as(angles), orders[:, 1:], width)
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


def block_lengths(side: int, splits: int, draws: Draws) -> Tensor:
    """(rows, splits) positive lengths that sum to `side`."""
    require(1 <= splits <= side, f"splits must be from 1 to the image's side, not {splits}.")
    cuts = draws.uniform(side - 1).argsort()[:, : splits - 1].sort().values + 1
    ends = cuts.new_full((len(cuts), 1), side)
    return cuts.diff(prepend=0 * ends, append=ends)


def _rearrange(lengths: Tensor, order: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each pixel along an axis whose pieces now lie in `order`: its piece, its offset from
    that piece's centre, where the centre was, and how far the piece's outermost pixels reach."""
    pixels, ends = pixel_centres(side, lengths.device), lengths.gather(-1, order).cumsum(-1)
    place = (pixels[:, None] > ends[..., None, :]).sum(-1)
    piece = order.gather(-1, place)
    half = lengths.gather(-1, piece) / 2
    offset = pixels - (ends.gather(-1, place) - half)
    return piece, offset, lengths.cumsum(-1).gather(-1, piece) - half, half - 0.5


def _within(offset: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
    """Bilinear sampling with black outside a block is its edge's value, faded over one pixel."""
    inside = offset.clamp(-reach, reach)
    return inside, (1 - (offset - inside).abs()).clamp(min=0)
