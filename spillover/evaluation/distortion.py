"""How much each image was changed."""

from torch import Tensor
from torchmetrics.functional.image import (
    peak_signal_noise_ratio,
    structural_similarity_index_measure,
)

from spillover.budget import from_levels
from spillover.precision import strict_float32


def linf(levels: Tensor, clean_levels: Tensor) -> Tensor:
    """The largest change in each uint8 image, in levels."""
    return (levels.short() - clean_levels.short()).abs().amax((-3, -2, -1)).long()


def psnr(levels: Tensor, clean_levels: Tensor) -> Tensor:
    """In decibels, for each of a batch of uint8 images; infinite for one that is unchanged."""
    images, clean = from_levels(levels), from_levels(clean_levels)
    return peak_signal_noise_ratio(images, clean, 1.0, reduction="none", dim=(1, 2, 3)).view(-1)


def ssim(levels: Tensor, clean_levels: Tensor) -> Tensor:
    with strict_float32(levels.device):
        images, clean = from_levels(levels), from_levels(clean_levels)
        found = structural_similarity_index_measure(images, clean, data_range=1.0, reduction="none")
    assert isinstance(found, Tensor)
    return found.view(-1)
