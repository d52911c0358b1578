"""Normalisation layers that keep their input's precision.

CUDA's autocast widens a norm's input to float32, and the next layer narrows it again. Those copies
cost more than the norm, whose kernel accumulates in float32 either way.
"""

import timm.layers
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spillover.precision import autocast


class _LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        with autocast(x.device, bf16=False):
            weight, bias = self.weight.to(x.dtype), self.bias.to(x.dtype)
            return F.layer_norm(x, self.normalized_shape, weight, bias, self.eps)


class _GroupNorm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling() and x.ndim == 4:
            return group_norm_by_channel(x, self)
        with autocast(x.device, bf16=False):
            weight, bias = self.weight.to(x.dtype), self.bias.to(x.dtype)
            return F.group_norm(x, self.num_groups, weight, bias, self.eps)


_REPLACEMENTS: dict[type, type] = {
    nn.LayerNorm: _LayerNorm,
    timm.layers.LayerNorm: _LayerNorm,
    nn.GroupNorm: _GroupNorm,
}


def keep_precision_in_norms(network: nn.Module) -> None:
    """Change the layers' classes in place, so that names, weights and hooks survive."""
    for module in network.modules():
        if type(module) in _REPLACEMENTS and module.bias is not None:
            module.__class__ = _REPLACEMENTS[type(module)]


def group_norm_by_channel(x: Tensor, norm: nn.GroupNorm) -> Tensor:
    """GroupNorm from each channel's moments, which compiles without leaving channels-last."""

    def over_group(per_channel: Tensor) -> Tensor:
        groups = per_channel.unflatten(1, (norm.num_groups, -1))
        return groups.mean(2, keepdim=True).expand_as(groups).flatten(1)

    wide = x.float()
    mean, square = over_group(wide.mean((2, 3))), over_group(wide.square().mean((2, 3)))
    scale = norm.weight * ((square - mean**2).clamp(min=0) + norm.eps).rsqrt()
    shift = norm.bias - mean * scale
    return (wide * scale[..., None, None] + shift[..., None, None]).to(x.dtype)
