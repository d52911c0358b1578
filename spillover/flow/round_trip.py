"""Sending images through an untrained flow, which should bring them back."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.budget import from_levels, to_levels
from spillover.errors import require
from spillover.evaluation.distortion import psnr
from spillover.flow.dual_flow import DualFlow

_ENOUGH = 20.0  # dB
_SLACK = 3.0


class RoundTrip(NamedTuple):
    psnr: float
    clipped_share: float
    least_psnr: float
    """Noisy images survive no autoencoder, so for them it is enough to rival a thumbnail."""

    @classmethod
    def measure(cls, flow: DualFlow, levels: Tensor) -> "RoundTrip":
        clean, target = from_levels(levels), next(iter(flow.recipe.targets))
        with flow.fresh_casts():
            (images,) = flow.sample(levels, [torch.full((len(levels),), target)])
        clipped = (flow.budget.clip(images, clean) != images).float().mean().item()
        thumbnails = F.interpolate(F.avg_pool2d(clean, 8), clean.shape[-2:], mode="bilinear")
        ours, rival = (
            psnr(to_levels(x.nan_to_num()), levels).median().item() for x in (images, thumbnails)
        )
        return cls(ours, clipped, min(_ENOUGH, rival - _SLACK))

    def __str__(self) -> str:
        return (
            f"The untrained flow returns images at a PSNR of {self.psnr:.1f} dB, with "
            f"{self.clipped_share:.1%} of their values outside the budget."
        )

    def require_sound(self) -> None:
        require(
            self.psnr >= self.least_psnr,
            f"{self} A working one reaches {self.least_psnr:.0f} dB, "
            "so training would learn little. "
            "Check the backbone, autoencoder, resolution and tau, "
            "or set check_round_trip to false.",
        )
