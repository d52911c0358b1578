"""The Neural Representation Purifier (Naseer et al., 2020). Names follow its checkpoint's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spillover.budget import Budget, to_levels
from spillover.draws import Draws
from spillover.models.weights import load_weights, read_checkpoint, weights_for

_WIDTH, _GROWTH, _BLOCKS = 64, 32, 23
_RESIDUAL_SCALE = 0.2
_NOISE_DEVIATION, _NOISE_BOUND = 0.05, Budget(16)


class NRP(nn.Module):
    """
    Args:
        weights: The published `NRP.pth`.
        dynamic: Add noise first. It is drawn from the image's pixels, so scores repeat.
    """

    def __init__(self, weights: str = "weights/NRP.pth", dynamic: bool = True) -> None:
        super().__init__()
        checkpoint = read_checkpoint(weights, "github.com/Muzammal-Naseer/NRP")
        self.dynamic = dynamic
        self.conv_first = _conv(3, _WIDTH)
        self.RRDB_trunk = nn.Sequential(*(_Chain() for _ in range(_BLOCKS)))
        self.trunk_conv = _conv(_WIDTH, 3)
        load_weights(self, weights_for(self, checkpoint, weights), weights)

    def forward(self, images: Tensor) -> Tensor:
        if self.dynamic:
            noise = Draws.for_images(0, to_levels(images)).normal(*images.shape[1:])
            images = _NOISE_BOUND.clip(images + _NOISE_DEVIATION * noise, images)
        return self.trunk_conv(self.RRDB_trunk(self.conv_first(images))).clamp(0, 1)


class _Chain(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.RDB1, self.RDB2, self.RDB3 = _DenseBlock(), _DenseBlock(), _DenseBlock()

    def forward(self, x: Tensor) -> Tensor:
        return x + _RESIDUAL_SCALE * self.RDB3(self.RDB2(self.RDB1(x)))


class _DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        for i, outputs in enumerate([_GROWTH] * 4 + [_WIDTH]):
            self.add_module(f"conv{i + 1}", _conv(_WIDTH + i * _GROWTH, outputs))

    def forward(self, x: Tensor) -> Tensor:
        *growing, last = self.children()
        features = x
        for conv in growing:
            features = torch.cat([features, F.leaky_relu(conv(features), 0.2)], 1)
        return x + _RESIDUAL_SCALE * last(features)


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)
