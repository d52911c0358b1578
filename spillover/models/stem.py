"""A network's first convolution, rearranged for a GPU.

Three input channels leave tensor cores nearly idle, so a ResNet-18 spends a third of a gradient on
this one layer. With blocks of pixels as channels, the same sums form an ordinary convolution.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_HEIGHT, _WIDTH = 2, 8  # A block of pixels. It yields one output row and _WIDTH / 2 columns.


class PackedStem(nn.Conv2d):
    packed_weight: Tensor

    def forward(self, x: Tensor) -> Tensor:
        # A CPU gains nothing from the arithmetic on zeros that packing adds.
        fits = x.shape[2] % _HEIGHT == 0 and x.shape[3] % _WIDTH == 0
        return self.packed(x) if x.is_cuda and fits else super().forward(x)

    def packed(self, x: Tensor) -> Tensor:
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        # Two blocks above and one below cover a 7 × 7 window, as do one to each side.
        blocks = _blocks(F.pad(x, (0, 0, 2 * _HEIGHT, _HEIGHT)))
        bias = None if self.bias is None else self.bias.repeat(_WIDTH // 2)
        y = F.conv2d(blocks, self.packed_weight, bias, padding=(0, 1))
        # In channels-last memory, the columns of a block already lie side by side.
        return (
            y.permute(0, 2, 3, 1).reshape(len(y), y.shape[2], -1, self.out_channels).movedim(3, 1)
        )


def pack_stems(network: nn.Module) -> None:
    """Change, in place, each frozen convolution that halves an RGB image."""
    for conv in network.modules():
        if type(conv) is nn.Conv2d and _halves_an_image(conv):
            conv.__class__ = PackedStem
            conv.register_buffer("packed_weight", _packed_weight(conv), persistent=False)


def _halves_an_image(conv: nn.Conv2d) -> bool:
    window = (conv.kernel_size, conv.padding)
    return (
        (conv.in_channels, conv.groups, conv.stride, conv.dilation) == (3, 1, (2, 2), (1, 1))
        and window in (((7, 7), (3, 3)), ((3, 3), (1, 1)))
        and conv.padding_mode == "zeros"
    )


def _packed_weight(conv: nn.Conv2d) -> Tensor:
    """The kernel at each output column's place in a window of 4 × 3 blocks."""
    reach = conv.kernel_size[0] // 2
    rows = (2 * _HEIGHT - reach, 2 * _HEIGHT - reach - 1)
    placed = [
        F.pad(conv.weight.detach(), (centre - reach, 3 * _WIDTH - centre - reach - 1, *rows))
        for centre in range(_WIDTH, 2 * _WIDTH, 2)
    ]
    return _blocks(torch.cat(placed))


def _blocks(x: Tensor) -> Tensor:
    """(n, 3, h, w) to channels-last (n, 3 · _HEIGHT · _WIDTH, h / _HEIGHT, w / _WIDTH)."""
    cut = x.unflatten(3, (-1, _WIDTH)).unflatten(2, (-1, _HEIGHT))
    return cut.permute(0, 2, 4, 1, 3, 5).flatten(3).movedim(3, 1)
