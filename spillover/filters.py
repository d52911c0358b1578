"""Smoothing, as attacks, generators and defences use it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.errors import require


def require_window(size: int) -> None:
    require(size > 0 and size % 2, f"A filter's size must be odd and positive, not {size}.")


def pad_for_window(images: Tensor, size: int, padding: str) -> Tensor:
    require_window(size)
    require(
        padding != "reflect" or size // 2 < min(images.shape[-2:]),
        f"A filter of size {size} is too wide for images of {min(images.shape[-2:])} px.",
    )
    return F.pad(images, [size // 2] * 4, padding)


def gaussian_blur(images: Tensor, size: int, sigma: float, padding: str = "constant") -> Tensor:
    """Blur each channel with a normalised size × size Gaussian, one axis at a time."""
    padded, channels = pad_for_window(images, size, padding), images.shape[1]
    offsets = torch.arange(size, device=images.device, dtype=images.dtype) - size // 2
    kernel = torch.softmax(-(offsets**2) / (2 * sigma**2), 0).expand(channels, 1, 1, size)
    return F.conv2d(F.conv2d(padded, kernel, groups=channels), kernel.mT, groups=channels)
