"""HGD's published layouts, on made-up weights: its files cannot be fetched by a test."""

from pathlib import Path

import pytest
import timm
import torch
import torch.nn.functional as F

from spillover import InputError, load_classifier
from spillover.models import hgd


def inception_units():
    units = [f"conv2d_{name}" for name in ("1a", "2a", "2b", "3b", "4a")]
    lengths = {
        ("5b", "5c", "5d"): (1, 2, 3),
        ("6a",): (1, 3),
        ("6b", "6c", "6d", "6e"): (1, 3, 5),
        ("7a",): (2, 4),
    }
    for blocks, branches in lengths.items():
        for block in blocks:
            units += [
                f"mixed_{block}.branch{b}.{u}" for b, n in enumerate(branches) for u in range(n)
            ]
            units += [f"mixed_{block}.branch3.1"] * (len(branches) == 3)
    for block in ("7b", "7c"):
        branches = ("0.0", "1_0", "1_1", "1_2", "2_0", "2_1", "2_2", "2_3", "3.1")
        units += [f"mixed_{block}.branch{branch}" for branch in branches]
    return [f"{unit}.{layer}" for unit in units for layer in ("conv", "bn")] + ["classif"]


def resnext_units():
    units = ["features.0", "features.1"]
    for stage, blocks in enumerate((3, 4, 23, 3), 4):
        for block in range(blocks):
            inner = [
                "0.0.0",
                "0.0.1",
                "0.0.3",
                "0.0.4",
                "0.1",
                "0.2",
                *["1.0", "1.1"] * (block == 0),
            ]
            units += [f"features.{stage}.{block}.0.{name}" for name in inner]
    return [*units, "fc"]


@pytest.mark.parametrize(
    ("architecture", "units"),
    [("inception_v3", inception_units()), ("resnext101_64x4d", resnext_units())],
)
def test_the_releases_layers_are_timms_in_order(architecture, units):
    with torch.device("meta"):
        theirs = [
            key for key in timm.create_model(architecture).state_dict() if key.endswith(".weight")
        ]
    assert [hgd.timm_key(f"{unit}.weight", architecture) for unit in units] == theirs


def test_the_denoiser_has_the_published_size_and_adds_to_its_input():
    denoiser, images = hgd.Denoiser(align_corners=True).eval(), torch.rand(1, 3, 37, 37)
    assert round(sum(p.numel() for p in denoiser.parameters()) / 1e6, 2) == 11.03
    assert {
        "fwd.4.2.conv.weight",
        "back.0.1.bn.running_var",
        "final.weight",
    } <= denoiser.state_dict().keys()
    denoiser.final.weight.data.zero_()
    assert torch.equal(denoiser(images), images)


def test_a_member_loads_and_drops_the_background_class(monkeypatch):
    network = timm.create_model("inception_v3", num_classes=1001)
    layers = [name for name, module in network.named_modules() if hasattr(module, "weight")]
    released = dict(zip(layers, inception_units(), strict=True))
    state = {f"net.denoise.{key}": value for key, value in hgd.Denoiser(True).state_dict().items()}
    for key, value in network.state_dict().items():
        layer, _, tensor = key.rpartition(".")
        state[f"net.{released[layer]}.{tensor}"] = value
    Path("weights/hgd").mkdir(parents=True)
    torch.save({"epoch": 12, "state_dict": state}, "weights/hgd/denoise_incepv3_012.ckpt")
    with pytest.raises(InputError, match=r"denoise_res_015\.ckpt.*Guided-Denoise"):
        load_classifier("HGD")
    monkeypatch.setattr(hgd, "MEMBERS", {k: v for k, v in hgd.MEMBERS.items() if "incepv3" in k})
    (member,) = load_classifier("HGD").network
    assert torch.equal(member.network[1].fc.weight, network.fc.weight[1:])


def test_pooling_leaves_the_padding_out():
    x = torch.rand(1, 2, 5, 5)
    found = hgd._without_padding(None, (F.avg_pool2d(x, 3, 1, 1),))
    torch.testing.assert_close(found, F.avg_pool2d(x, 3, 1, 1, count_include_pad=False))
