import copy

import pytest
import torch
from torch import nn

from spillover.models.norms import group_norm_by_channel, keep_precision_in_norms


def with_random_weights(norm):
    torch.manual_seed(0)
    for parameter in norm.parameters():
        parameter.data.normal_()
    return norm


@pytest.mark.parametrize("norm", [nn.LayerNorm(5), nn.GroupNorm(2, 6), nn.LayerNorm(5, bias=False)])
def test_a_norm_keeps_its_values(norm):
    changed, x = copy.deepcopy(with_random_weights(norm)), torch.randn(2, 6, 4, 5)
    keep_precision_in_norms(changed)
    assert torch.equal(changed(x), norm(x))
    with torch.autocast("cpu"):
        torch.testing.assert_close(changed(x.bfloat16()), norm(x).bfloat16(), atol=0.05, rtol=0.02)


def test_group_norm_by_channel_is_torchs():
    norm = with_random_weights(nn.GroupNorm(3, 12))
    x = (3 + 2 * torch.randn(2, 12, 9, 7)).requires_grad_()
    outputs, weights = (group_norm_by_channel(x, norm), norm(x)), torch.rand_like(x)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, weights)[0] for y in outputs))


@pytest.mark.parametrize(
    ("norm", "kernel"), [(nn.LayerNorm(5), "layer_norm"), (nn.GroupNorm(2, 6), "group_norm")]
)
def test_a_norm_runs_outside_autocast_in_its_inputs_precision(norm, kernel, monkeypatch):
    seen, plain = [], getattr(nn.functional, kernel)

    def watched(x, shape, weight, *rest):
        seen.append((weight.dtype, torch.is_autocast_enabled("cpu")))
        return plain(x, shape, weight, *rest)

    monkeypatch.setattr(nn.functional, kernel, watched)
    keep_precision_in_norms(norm)
    with torch.autocast("cpu"):
        norm(torch.randn(2, 6, 4, 5).bfloat16())
    assert seen == [(torch.bfloat16, False)]
