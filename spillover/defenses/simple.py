"""Defences that need no weights. Those without a derivative pass the gradient straight through."""

import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.v2.functional import jpeg

from spillover.budget import from_levels, to_levels
from spillover.errors import require, require_count
from spillover.filters import gaussian_blur, pad_for_window, require_window
from spillover.gradients import with_gradient_of

_WIDEST_WINDOW = 15  # A median holds every window at once.


class JPEG(nn.Module):
    def __init__(self, quality: int = 75) -> None:
        super().__init__()
        require(1 <= quality <= 100, f"JPEG quality is from 1 to 100, not {quality}.")
        self.quality = quality

    def forward(self, images: Tensor) -> Tensor:
        compressed = jpeg(to_levels(images.detach()).cpu(), self.quality).to(images.device)
        return with_gradient_of(from_levels(compressed), images)


class BitDepth(nn.Module):
    def __init__(self, bits: int = 3) -> None:
        super().__init__()
        require(1 <= bits <= 8, f"The bit depth is from 1 to 8, not {bits}.")
        self.top = 2**bits - 1

    def forward(self, images: Tensor) -> Tensor:
        return with_gradient_of((images * self.top).round() / self.top, images)


class _Window(nn.Module):
    """A filter over a size × size window, with the border reflected."""

    def __init__(self, size: int = 3) -> None:
        super().__init__()
        require_window(size)
        require_count("A filter's size", size, _WIDEST_WINDOW)
        self.size = size


class Gaussian(_Window):
    """σ is a third of the window's side."""

    def forward(self, images: Tensor) -> Tensor:
        return gaussian_blur(images, self.size, self.size / 3, "reflect")


class Average(_Window):
    def forward(self, images: Tensor) -> Tensor:
        return F.avg_pool2d(pad_for_window(images, self.size, "reflect"), self.size, stride=1)


class Median(_Window):
    def forward(self, images: Tensor) -> Tensor:
        padded = pad_for_window(images, self.size, "reflect")
        return padded.unfold(2, self.size, 1).unfold(3, self.size, 1).flatten(4).median(4).values
