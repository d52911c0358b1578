"""Giving a step another derivative than its own."""

from torch import Tensor


def with_gradient_of(value: Tensor, smooth: Tensor) -> Tensor:
    """`value` in the forward pass, and `smooth` in the backward one."""
    if not smooth.requires_grad:
        return value
    return value.detach() + (smooth - smooth.detach()).to(value.dtype)
