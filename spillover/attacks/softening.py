"""Soft derivatives for ReLU and max-pooling, whose outputs stay exact.

A sigmoid is the mean of ReLU's derivative under noise on its input. So one backward pass gives what
sampling around the image would take many to average.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MOST_EXPONENT = 40.0  # Or a gradient divided by a window's sum would underflow.


class SoftReLU(nn.Module):
    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness

    def forward(self, x: Tensor) -> Tensor:
        return _Gate.apply(x, self.sharpness) if x.requires_grad else x.relu()


class SoftMaxPool(nn.MaxPool2d):
    def __init__(self, pool: nn.MaxPool2d, sharpness: float) -> None:
        super().__init__(pool.kernel_size, pool.stride, pool.padding, ceil_mode=pool.ceil_mode)
        self.sharpness = sharpness

    def forward(self, x: Tensor) -> Tensor:
        return _Share.apply(x, self) if x.requires_grad else super().forward(x)


def _scaled(x: Tensor, sharpness: float) -> Tensor:
    """In units of each image's root mean square in this layer, so that one setting fits any
    network."""
    sample = x[..., ::3, :] if x.ndim == 4 else x  # A third of the rows is plenty.
    squares = sample.float().square().mean(list(range(1, x.ndim)), keepdim=True)
    return x * (sharpness * (squares + 1e-12).rsqrt()).to(x.dtype)


class _Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, sharpness: float) -> Tensor:
        ctx.save_for_backward(_scaled(x, sharpness).sigmoid_())
        return x.relu()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.saved_tensors[0], None


class _Share(torch.autograd.Function):
    """Each window's gradient is shared by the softmax of its values."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, pool: SoftMaxPool) -> Tensor:
        ctx.pool = pool
        ctx.save_for_backward(
            _scaled(x, pool.sharpness).clamp_(-_MOST_EXPONENT, _MOST_EXPONENT).exp_()
        )
        return nn.MaxPool2d.forward(pool, x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (weights,), pool = ctx.saved_tensors, ctx.pool
        size, stride, padding = (
            [side] * 2 if isinstance(side, int) else list(side)
            for side in (pool.kernel_size, pool.stride, pool.padding)
        )
        summing = (
            size,
            stride,
            padding,
            pool.ceil_mode,
            True,
            1,
        )  # An average with a divisor of 1.
        sums = F.avg_pool2d(weights, *summing)
        spread = torch.ops.aten.avg_pool2d_backward(gradient / sums, weights, *summing)
        return spread.mul_(weights), None
