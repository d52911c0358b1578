"""Views that change values and leave pixels in place. Amounts are in 8-bit levels."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from spillover.attacks.views.base import View
from spillover.budget import WHITE
from spillover.draws import Draws
from spillover.filters import gaussian_blur


@dataclass
class Scale(View):
    """Multiply by a factor uniform in [low, high]."""

    low: float = 0.0
    high: float = 1.0

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return images * (self.low + (self.high - self.low) * draws.uniform(1, 1, 1))


@dataclass
class Colour(View):
    """A change of contrast about mid-grey, of each channel's gain, and of brightness.

    Args:
        contrast: The least and the greatest factor.
        gain: The bound on each channel's further relative change.
        levels: The bound on the change of brightness.
    """

    contrast: tuple[float, float] = (0.3, 1.2)
    gain: float = 0.2
    levels: float = 40.0

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        low, high = self.contrast
        contrast, brightness, gain = draws.uniform(5, 1, 1).split([1, 1, 3], 1)
        factor = (low + (high - low) * contrast) * (1 + self.gain * (2 * gain - 1))
        offset = (1 - factor) / 2 + (2 * brightness - 1) * (self.levels / WHITE)
        return torch.addcmul(offset, images, factor)


@dataclass
class Noise(View):
    """Add noise uniform in ±levels, and clip to [0, 1] if asked."""

    levels: float = 16.0
    clip: bool = True

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        noisy = images + (2 * draws.uniform(*images.shape[1:]) - 1) * (self.levels / WHITE)
        return noisy.clamp(0, 1) if self.clip else noisy


@dataclass
class Blur(View):
    size: int = 5
    sigma: float = 1.0

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return gaussian_blur(images, self.size, self.sigma, padding="replicate")


@dataclass
class Spectrum(View):
    """SSA: add Gaussian noise, then scale every DCT coefficient by a factor within 1 ± spread."""

    levels: float = 16.0
    spread: float = 0.5

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return perturb_spectrum(images, self.levels / WHITE, self.spread, draws)


def perturb_spectrum(
    images: Tensor, deviation: float | Tensor, spread: float, draws: Draws
) -> Tensor:
    shape = images.shape[1:]
    noisy = images + draws.normal(*shape) * deviation
    return _scale_spectrum(noisy, 1 + spread * (2 * draws.uniform(*shape) - 1))


@dataclass
class LowPass(View):
    """Zero the top `share` of the DCT frequencies on each axis."""

    share: float = 0.4

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        height, width = images.shape[-2:]
        kept = images.new_zeros(height, width)
        kept[: height - int(self.share * height), : width - int(self.share * width)] = 1
        return _scale_spectrum(images, kept)


def _scale_spectrum(images: Tensor, factors: Tensor) -> Tensor:
    down, across = (_dct_matrix(side, images.device) for side in images.shape[-2:])
    return down.T @ (down @ images @ across.T * factors) @ across


def _dct_matrix(side: int, device: torch.device) -> Tensor:
    """The orthonormal DCT-II."""
    n = torch.arange(side, device=device)
    matrix = torch.cos(n[:, None] * (2 * n + 1) % (4 * side) * (math.pi / (2 * side)))
    return torch.nn.functional.normalize(matrix)
