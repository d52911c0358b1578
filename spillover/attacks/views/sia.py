"""SIA's view: a different operation on each block of the image."""

from dataclasses import dataclass
from enum import IntEnum

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.views.base import View
from spillover.attacks.views.blocks import block_lengths, rearrange
from spillover.attacks.views.geometry import Shrink
from spillover.attacks.views.values import LowPass, Noise
from spillover.draws import Draws
from spillover.errors import require


class Operation(IntEnum):
    """SIA's ten, in its order."""

    SHIFT_DOWN = 0
    SHIFT_RIGHT = 1
    FLIP_DOWN = 2
    FLIP_RIGHT = 3
    HALF_TURN = 4
    SCALE = 5
    NOISE = 6
    SHRINK = 7
    LOW_PASS = 8
    DROP_CHANNELS = 9


_DROPOUT = 0.1


@dataclass
class BlockOperations(View):
    """SIA: each block gets one of the first `operations`."""

    operations: int
    splits: int

    def __post_init__(self) -> None:
        require(1 <= self.operations <= 10, f"operations is 1 to 10, not {self.operations}.")

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        host, grid = draws.on_host(), (self.splits, self.splits)
        height, width = images.shape[-2:]
        heights, widths = (block_lengths(side, self.splits, host) for side in (height, width))
        chosen = (host.uniform(*grid) * self.operations).long()
        images = _filter_blocks(images, chosen, heights, widths, draws)

        chosen, amount = draws.to_device(chosen), draws.uniform(*grid)
        heights, widths = draws.to_device(heights), draws.to_device(widths)
        strip, y = _sources(heights, chosen, amount, height, Operation.SHIFT_DOWN)
        column, x = _sources(widths, chosen.mT, amount.mT, width, Operation.SHIFT_RIGHT)
        y = y.gather(2, column[:, None].expand(-1, height, -1))
        x = x.mT.gather(1, strip[..., None].expand(-1, -1, width))
        moved = _pick(images, y * width + x)

        kept = (draws.uniform(images.shape[1], *grid) >= _DROPOUT) / (1 - _DROPOUT)
        factor = kept.where(chosen[:, None] == Operation.DROP_CHANNELS, 1)
        factor = factor * amount.where(chosen == Operation.SCALE, 1)[:, None]
        block = strip[..., None] * self.splits + column[:, None]
        noisy = _pick(chosen[:, None] == Operation.NOISE, block)
        return Noise()(moved, draws).where(noisy, moved * _pick(factor, block))


def _filter_blocks(
    images: Tensor, chosen: Tensor, heights: Tensor, widths: Tensor, draws: Draws
) -> Tensor:
    """The two operations whose arithmetic depends on a block's size, a block at a time."""
    rows = list(images.split(1))
    ys, xs = (F.pad(lengths.cumsum(1), (1, 0)).tolist() for lengths in (heights, widths))
    for operation, view in ((Operation.SHRINK, Shrink()), (Operation.LOW_PASS, LowPass())):
        for i, y, x in (chosen == operation).nonzero().tolist():
            block = (..., slice(*ys[i][y : y + 2]), slice(*xs[i][x : x + 2]))
            filtered, rows[i] = view(rows[i][block], draws), rows[i].clone()
            rows[i][block] = filtered
    return torch.cat(rows)


def _sources(
    lengths: Tensor, chosen: Tensor, amount: Tensor, side: int, shift: Operation
) -> tuple[Tensor, Tensor]:
    """Along one axis: each pixel's piece, and its source in each of that piece's blocks."""
    in_order = torch.arange(lengths.shape[1], device=lengths.device).expand_as(lengths)
    piece, offset, centre, reach = rearrange(lengths, in_order, side)
    place, first, length = (
        t.long()[..., None] for t in (offset + reach, centre - reach, 2 * reach + 1)
    )
    of_piece = (torch.arange(len(piece), device=piece.device)[:, None], piece)
    chosen, amount = chosen[of_piece], amount[of_piece]
    flipped = (chosen == shift + Operation.FLIP_DOWN) | (chosen == Operation.HALF_TURN)
    place = ((place - (amount * length).long()) % length).where(chosen == shift, place)
    return piece, first + (length - 1 - place).where(flipped, place)


def _pick(planes: Tensor, index: Tensor) -> Tensor:
    """(rows, channels, ...) read at the (rows, height, width) flat `index`, for every channel."""
    flat = index.flatten(1)[:, None].expand(-1, planes.shape[1], -1)
    return planes.flatten(2).gather(2, flat).unflatten(2, index.shape[1:])
