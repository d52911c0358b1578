"""A view applied block by block."""

from dataclasses import dataclass

import torch
from torch import Tensor

from spillover.attacks.views.base import View
from spillover.draws import Draws
from spillover.errors import require


@dataclass
class Blocks(View):
    """Cut each image into `splits` × `splits` blocks at random, and apply `view` to each block.

    Args:
        view: Drawn anew for every block.
        splits: The blocks along each side.
        shuffle: Also permute the strips, and the blocks within each strip.
    """

    view: View
    splits: int
    shuffle: bool = False

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        require(
            1 <= self.splits <= min(images.shape[-2:]),
            f"splits must be from 1 to the image's side, not {self.splits}.",
        )
        host = draws.on_host()
        heights, widths = (self._lengths(side, host) for side in images.shape[-2:])
        orders = host.uniform(1 + self.splits, self.splits).argsort()
        if not self.shuffle:
            orders = orders.sort().values
        # Block sizes differ from image to image, so this view alone works an image at a time.
        return torch.cat(
            [
                self._one(image, heights[i], widths[i], orders[i].tolist(), draws[i : i + 1])
                for i, image in enumerate(images.split(1))
            ]
        )

    def _lengths(self, side: int, host: Draws) -> list[list[int]]:
        cuts = host.uniform(side - 1).argsort()[:, : self.splits - 1].sort().values + 1
        ends = cuts.new_full((len(cuts), 1), side)
        return cuts.diff(prepend=0 * ends, append=ends).tolist()

    def _one(
        self,
        image: Tensor,
        heights: list[int],
        widths: list[int],
        orders: list[list[int]],
        draws: Draws,
    ) -> Tensor:
        strips, streams = image.split(heights, 2), draws.fork(torch.arange(self.splits**2))
        rows = []
        for y in orders[0]:
            blocks, first = strips[y].split(widths, 3), y * self.splits
            moved = [
                self.view(blocks[x], streams[first + x : first + x + 1]) for x in orders[1 + y]
            ]
            rows.append(torch.cat(moved, 3))
        return torch.cat(rows, 2)
