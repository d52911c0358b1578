"""The L∞ budget, and the 8-bit images on which it is defined."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from spillover.errors import explain_failure, require

WHITE = 255
_RANGE_TOLERANCE = 1e-4  # resampling leaves values a little outside [0, 1]


def to_levels(images: Tensor) -> Tensor:
    """Round images in [0, 1] to uint8."""
    return (images.float() * WHITE).round().clamp(0, WHITE).to(torch.uint8)


def from_levels(levels: Tensor) -> Tensor:
    return levels.float() / WHITE


def checked_levels(images: Tensor | np.ndarray) -> Tensor:
    """Round a caller's batch to uint8, refusing anything but RGB in [0, 1]."""
    with explain_failure("Images must be one tensor or array"):
        images = torch.as_tensor(images.copy() if isinstance(images, np.ndarray) else images)
    require(
        images.ndim == 4 and images.shape[1] == 3 and images.numel() > 0,
        f"Images must have shape (batch, 3, height, width), not {tuple(images.shape)}.",
    )
    low, high = images.min().item(), images.max().item()
    require(
        images.is_floating_point() and low >= -_RANGE_TOLERANCE and high <= 1 + _RANGE_TOLERANCE,
        f"Images must be floats in [0, 1], not normalised; "
        f"these are {images.dtype} in [{low:.3g}, {high:.3g}].",
    )
    return to_levels(images.detach()).contiguous()


def whole_levels(epsilon: float) -> int:
    require(
        0 <= epsilon <= WHITE and epsilon == int(epsilon),
        f"epsilon is a whole number of 8-bit levels from 0 to 255 (16 means 16/255), "
        f"not {epsilon:g}.",
    )
    return int(epsilon)


class Budget:
    """A bound of `epsilon` 8-bit levels on the change to any pixel value.

    A tensor gives each image its own, and `levels` and `radius` then have shape (batch, 1, 1, 1).
    """

    def __init__(self, epsilon: float | Tensor) -> None:
        self.levels = epsilon if isinstance(epsilon, Tensor) else whole_levels(epsilon)
        self.radius = self.levels / WHITE

    @classmethod
    def for_each(cls, epsilon: float | Sequence[float] | Tensor, images: Tensor) -> "Budget":
        """From one number for all the images, or one for each."""
        given = torch.as_tensor(epsilon, dtype=torch.float64)
        require(
            given.shape in ((), (len(images),)),
            f"{len(images)} images need one epsilon or {len(images)}, not {tuple(given.shape)}.",
        )
        if given.ndim == 0:
            return cls(given.item())
        levels = [whole_levels(one) for one in given.tolist()]
        return cls(torch.tensor(levels, device=images.device).float().view(-1, 1, 1, 1))

    def __getitem__(self, rows: Tensor | slice) -> "Budget":
        return Budget(self.levels[rows]) if isinstance(self.levels, Tensor) else self

    def clip(self, images: Tensor, clean: Tensor) -> Tensor:
        """Project onto the ε-ball and [0, 1]. Clipped pixels pass no gradient."""
        return images.clamp((clean - self.radius).clamp(min=0), (clean + self.radius).clamp(max=1))

    def enforce(self, images: Tensor, clean_levels: Tensor) -> Tensor:
        """uint8 images within ε of the uint8 clean ones: the only thing that is scored or saved.

        The ball's faces lie on whole levels, so rounding cannot cross them.
        """
        require(images.isfinite().all(), "The attack produced NaN or infinite pixels.")
        return to_levels(self.clip(images.float(), from_levels(clean_levels)))
