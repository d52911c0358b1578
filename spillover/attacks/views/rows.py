"""Dealing a batch's rows into groups, and gathering them again.

Each is the other's gradient. Autograd's own would be atomic sums into zeros, several times slower.
"""

from typing import Any

import torch
from torch import Tensor

Places = tuple[Tensor, ...]
"""For each group, its rows' places in the batch. Together they name every row once."""


class Deal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, places: Places, batch: Tensor) -> tuple[Tensor, ...]:
        ctx.places = places
        return tuple(batch.index_select(0, rows) for rows in places)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, Gather.apply(ctx.places, *gradients)


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, places: Places, *groups: Tensor) -> Tensor:
        ctx.places = places
        batch = groups[0].new_empty(sum(map(len, groups)), *groups[0].shape[1:])
        for rows, group in zip(places, groups, strict=True):
            batch.index_copy_(0, rows, group)
        return batch

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *Deal.apply(ctx.places, gradient)
