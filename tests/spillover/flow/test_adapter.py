import copy

import pytest
import torch

from spillover.budget import to_levels
from tests.stand_ins import random_images


@pytest.fixture(params=["attention", "convolutions"])
def flow(request, make_flow, ddpm, clip):
    settings = {"backbone": ddpm, "text_encoder": clip} if request.param == "convolutions" else {}
    return make_flow(trained=True, **settings)


@torch.no_grad()
def test_merged_layers_compute_what_pefts_do(flow):
    backbone, condition = flow.backbone, torch.tensor([0, 1])
    x, adapter = backbone.encode(random_images(2)), backbone.adapter
    expected = backbone.velocity(x, 200, condition)
    with adapter.replaced_by(adapter.merged()):
        assert not any("lora" in name for name, _ in backbone.named_parameters())
        torch.testing.assert_close(
            backbone.velocity(x, 200, condition), expected, atol=1e-4, rtol=0
        )
    with adapter.replaced_by(adapter.absent()):
        assert (backbone.velocity(x, 200, condition) - expected).abs().max() > 1e-2


def test_sampling_changes_no_weight_even_when_abandoned(flow):
    before = copy.deepcopy(flow.state_dict())
    next(flow.sample(to_levels(random_images(1)), [torch.tensor([1]), torch.tensor([7])]))
    torch.testing.assert_close(flow.state_dict(), before, rtol=0, atol=0)


def test_a_change_below_bf16s_spacing_survives_merging(make_flow):
    backbone = make_flow().backbone
    backbone.store_in_bf16()
    name, layer = next(iter(backbone.adapter.layers.items()))
    layer.lora_A.default.weight.data.fill_(2e-4 / 16)
    layer.lora_B.default.weight.data.fill_(1)
    with torch.autocast("cpu"):
        merged = backbone.adapter.merged()[name].weight
    torch.testing.assert_close(
        merged - layer.weight, torch.full_like(merged, 2e-4), atol=1e-7, rtol=0
    )
