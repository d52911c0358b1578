"""One full-resolution pattern for each class, which takes the place of an image's fine detail."""

import torch
from torch import Tensor, nn

from spillover.filters import gaussian_blur
from spillover.models.classifier import resize

SIDE = 224


class Patterns(nn.Module):
    """blur(x) + ε · pattern, with each pattern within ±1."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.patterns = nn.Parameter(torch.zeros(classes, 3, SIDE, SIDE))

    def forward(self, images: Tensor, condition: Tensor, radius: float) -> Tensor:
        patterns = resize(self.patterns[condition], images.shape[-2:])
        return gaussian_blur(images, 17, 4.0, "replicate") + radius * patterns

    @torch.no_grad()
    def project(self) -> None:
        """After an update. Unlike a tanh, this leaves a pixel at its bound free to come back."""
        self.patterns.clamp_(-1, 1)
