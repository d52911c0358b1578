"""SIA's view: a different operation on each block of the image."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.views.base import View
from spillover.attacks.views.blocks import block_lengths, rearrange
from spillover.attacks.views.values import Noise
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
        chosen, amount = draws.to_device(chosen), draws.uniform(*grid)
        down = _Axis.cut(draws.to_device(heights), height)
        across = _Axis.cut(draws.to_device(widths), width)
        strip, column = down.piece, across.piece
        block = strip[..., None] * self.splits + column[:, None]

        # Block-diagonal matrices filter all the blocks at once, whatever their sizes.
        filters = {Operation.SHRINK: _Axis.shrinking, Operation.LOW_PASS: _Axis.low_pass}
        for operation, matrix in filters.items():
            if operation < self.operations:
                filtered = matrix(down)[:, None] @ images @ matrix(across)[:, None].mT
                images = filtered.where(_pick(chosen[:, None] == operation, block), images)

        y = down.sources(chosen, amount, Operation.SHIFT_DOWN)
        x = across.sources(chosen.mT, amount.mT, Operation.SHIFT_RIGHT)
        y = y.gather(2, column[:, None].expand(-1, height, -1))
        x = x.mT.gather(1, strip[..., None].expand(-1, -1, width))
        moved = _pick(images, y * width + x)

        kept = (draws.uniform(images.shape[1], *grid) >= _DROPOUT) / (1 - _DROPOUT)
        factor = kept.where(chosen[:, None] == Operation.DROP_CHANNELS, 1)
        factor = factor * amount.where(chosen == Operation.SCALE, 1)[:, None]
        noisy = _pick(chosen[:, None] == Operation.NOISE, block)
        return Noise()(moved, draws).where(noisy, moved * _pick(factor, block))


class _Axis(NamedTuple):
    """For each pixel along an axis, as (rows, side): its piece, its place in that piece, and the
    piece's first pixel and length."""

    piece: Tensor
    place: Tensor
    first: Tensor
    length: Tensor

    @classmethod
    def cut(cls, lengths: Tensor, side: int) -> "_Axis":
        in_order = torch.arange(lengths.shape[1], device=lengths.device).expand_as(lengths)
        piece, offset, centre, reach = rearrange(lengths, in_order, side)
        return cls(piece, *(t.long() for t in (offset + reach, centre - reach, 2 * reach + 1)))

    def sources(self, chosen: Tensor, amount: Tensor, shift: Operation) -> Tensor:
        """Each pixel's source in each of its piece's blocks."""
        place, first, length = self.place[..., None], self.first[..., None], self.length[..., None]
        of_piece = (torch.arange(len(place), device=place.device)[:, None], self.piece)
        chosen, amount = chosen[of_piece], amount[of_piece]
        flipped = (chosen == shift + Operation.FLIP_DOWN) | (chosen == Operation.HALF_TURN)
        place = ((place - (amount * length).long()) % length).where(chosen == shift, place)
        return first + (length - 1 - place).where(flipped, place)

    def shrinking(self) -> Tensor:
        """The matrix that scales every piece to four fifths and back, bilinearly."""
        small = 4 * self.length // 5 + 1
        return self._resizing(small, self.length) @ self._resizing(self.length, small)

    def low_pass(self) -> Tensor:
        """The matrix that zeroes the top two fifths of every piece's DCT frequencies."""
        frequency, length = self.place[..., None], self.length[..., None]
        phase = frequency * (2 * self.place[:, None] + 1) % (4 * length)
        kept = (self.piece[..., None] == self.piece[:, None]) & (
            frequency < length - 2 * length // 5
        )
        dct = F.normalize(torch.cos(phase * (math.pi / 2) / length) * kept, dim=2)
        return dct.mT @ dct

    def _resizing(self, before: Tensor, after: Tensor) -> Tensor:
        source = ((self.place + 0.5) * before / after - 0.5).clamp(min=0).minimum(before - 1)
        pixels = torch.arange(source.shape[1], device=source.device)
        return (1 - (self.first[..., None] - pixels + source[..., None]).abs()).relu()


def _pick(planes: Tensor, index: Tensor) -> Tensor:
    """(rows, channels, ...) read at the (rows, height, width) flat `index`, for every channel."""
    flat = index.flatten(1)[:, None].expand(-1, planes.shape[1], -1)
    return planes.flatten(2).gather(2, flat).unflatten(2, index.shape[1:])
