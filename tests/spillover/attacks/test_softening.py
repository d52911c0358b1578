import pytest
import torch
import torch.nn.functional as F
from torch import nn

from spillover import Classifier
from spillover.attacks.rules import Soften
from spillover.attacks.softening import SoftMaxPool, SoftReLU
from tests.stand_ins import random_images


def unit_rows(side):
    """Rows that are all alike in size, so that a sample of them has a root mean square of 1."""
    x = torch.randn(2, 3, side, side, generator=torch.Generator().manual_seed(0))
    return (x / x.square().mean(-1, keepdim=True).sqrt()).requires_grad_()


def gradient(output, x):
    weights = torch.rand(output.shape, generator=torch.Generator().manual_seed(1))
    return torch.autograd.grad(output, x, weights)[0]


@pytest.mark.parametrize("scale", [1, 1000])
def test_relu_has_the_derivative_of_softplus_at_any_scale(scale):
    x = unit_rows(9)
    found = SoftReLU(3)(scale * x)
    assert torch.equal(found, (scale * x).relu())
    torch.testing.assert_close(gradient(found, x) / scale, gradient(F.softplus(x, 3), x))


@pytest.mark.parametrize("pool", [nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2)])
def test_pooling_has_the_derivative_of_log_sum_exp(pool):
    x = unit_rows(8)
    found = SoftMaxPool(pool, 4)(x)
    assert torch.equal(found, pool(x))
    padded = F.pad(4 * x, [pool.padding] * 4, value=-torch.inf)
    windows = padded.unfold(2, pool.kernel_size, 2).unfold(3, pool.kernel_size, 2)
    torch.testing.assert_close(gradient(found, x), gradient(windows.logsumexp((4, 5)) / 4, x))


def test_the_rule_changes_the_gradient_and_not_the_logits():
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()
    plain, soft = (Classifier(nn.Sequential(*layers)) for _ in range(2))
    Soften().install(soft)
    x = random_images(2).requires_grad_()
    assert torch.equal(plain(x), soft(x))
    assert not torch.allclose(gradient(plain(x), x), gradient(soft(x), x))
