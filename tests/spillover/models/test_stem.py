import pytest
import torch
from torch import nn

from spillover.models.stem import PackedStem, rearrange_stem


@pytest.mark.parametrize(("size", "bias"), [(7, True), (7, False), (3, True)])
@pytest.mark.parametrize("shape", [(2, 8), (30, 48)])
def test_the_packed_stem_is_the_convolution(size, bias, shape):
    conv = nn.Conv2d(3, 5, size, 2, size // 2, bias=bias).double()
    images = torch.rand(2, 3, *shape, dtype=torch.float64, requires_grad=True)
    expected = conv(images)
    rearrange_stem(conv)
    outputs, weights = (conv.packed(images), expected), torch.rand_like(expected)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y, images, weights)[0] for y in outputs))


@pytest.mark.parametrize(
    "change",
    [{"stride": 1}, {"padding": 2}, {"dilation": 2}, {"groups": 3}, {"padding_mode": "reflect"}],
)
def test_other_convolutions_are_left(change):
    conv = nn.Conv2d(3, 6, 7, **{"stride": 2, "padding": 3} | change)
    rearrange_stem(conv)
    assert not isinstance(conv, PackedStem)


def test_separable_pooling_is_torchs_with_the_same_ties():
    pool, x = nn.MaxPool2d(3, 2, 1), torch.randint(-2, 2, (2, 3, 8, 12)).float().requires_grad_()
    expected = pool(x)
    rearrange_stem(pool)
    outputs, weights = (pool.by_axis(x), expected), torch.rand_like(expected)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, weights)[0] for y in outputs))
