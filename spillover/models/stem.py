"""A network's first convolution and pooling, rearranged for a GPU.

As they come, these two layers take half the time of a ResNet-18's gradient there.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_HEIGHT, _WIDTH = 2, 8  # A block of pixels. It yields one output row and _WIDTH / 2 columns.


class PackedStem(nn.Conv2d):
    """Three channels leave tensor cores idle. With blocks of pixels as channels, they are busy."""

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
        y = F.conv2d(blocks, self.packed_weight, padding=(0, 1)).movedim(1, 3)
        # In channels-last memory, the columns of a block already lie side by side.
        y = y.reshape(*y.shape[:2], -1, self.out_channels).movedim(3, 1)
        # Never that view itself, which an in-place ReLU would make autograd copy.
        return y.clone() if self.bias is None else y + self.bias.to(y.dtype)[:, None, None]


class SeparablePool(nn.MaxPool2d):
    """3 × 3 pooling with stride 2 as comparisons, whose gradient compiles without indices."""

    def forward(self, x: Tensor) -> Tensor:
        even = x.shape[-1] % 2 == 0 and x.shape[-2] % 2 == 0
        return self.by_axis(x) if torch.compiler.is_compiling() and even else super().forward(x)

    def by_axis(self, x: Tensor) -> Tensor:
        x = x.movedim(1, 3)
        for dim in (2, 1):  # Across and then down, so that ties go where torch sends them.
            centre, after = x.unflatten(dim, (-1, 2)).unbind(dim + 1)
            before = F.pad(after, [0, 0] * (3 - dim) + [1, -1], value=-torch.inf)
            x = before.where(before >= centre, centre)
            x = x.where(x >= after, after)
        return x.movedim(3, 1)


def rearrange_stem(network: nn.Module) -> None:
    """Change the frozen layers' classes in place, so that names, weights and hooks survive."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _halves_an_image(layer):
            layer.__class__ = PackedStem
            layer.register_buffer("packed_weight", _packed_weight(layer), persistent=False)
        elif type(layer) is nn.MaxPool2d and _is_resnets_pool(layer):
            layer.__class__ = SeparablePool


def _is_resnets_pool(pool: nn.MaxPool2d) -> bool:
    window = (pool.kernel_size, pool.stride, pool.padding, pool.dilation)
    return window == (3, 2, 1, 1) and not (pool.ceil_mode or pool.return_indices)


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
