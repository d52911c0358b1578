"""One full-resolution pattern for each class, which takes the place of an image's fine detail."""

import torch
from torch import Tensor, nn

from spillover.filters import gaussian_blur
from spillover.models.classifier import resize

SIDE = 224
_BOUND = 2.0  # In units of ε.


class Patterns(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.patterns = nn.Parameter(torch.zeros(classes, 3, SIDE, SIDE))

    def forward(self, images: Tensor, condition: Tensor, radius: float) -> Tensor:
        patterns = resize(self.patterns[condition], images.shape[-2:])
        return gaussian_blur(images, 17, 4.0, "replicate") + radius * _BOUND * patterns.tanh()
