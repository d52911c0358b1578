"""The deterministic methods beside torchattack's, on the same model."""

import copy

import numpy as np
import pytest
import timm
import torch
import torchattack
import torchvision
from scipy import stats

from spillover import create_attack
from tests.stand_ins import random_images

PEER = {"device": torch.device("cpu"), "eps": 16 / 255, "steps": 2}
LABEL = torch.tensor([3])


def agreement(theirs, name, model, image, classes="labels", **settings):
    ours = create_attack(name, model, steps=2, bf16=False, **settings)(image, **{classes: LABEL})
    return ((ours * 255).round() == (theirs * 255).round()).float().mean()


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(0)
    return torchvision.models.resnet18(num_classes=10).eval()


@pytest.mark.parametrize(
    ("name", "peer", "settings"),
    [
        ("mim", torchattack.MIFGSM, {}),
        ("sgm", torchattack.SGM, {"hook_cfg": "resnet18"}),
        ("naa", torchattack.NAA, {"feature_layer_cfg": "layer1"}),
        ("bfa", torchattack.BFA, {"feature_layer_cfg": "layer2.1", "num_classes": 10}),
    ],
)
def test_agreement_on_a_resnet(resnet, name, peer, settings):
    image = random_images(1, side=64)
    theirs = peer(copy.deepcopy(resnet), **PEER, **settings)(image, LABEL)
    assert agreement(theirs, name, resnet, image) > 0.98
    assert name == "mim" or agreement(theirs, "mim", resnet, image) < 0.9


def test_tim_agrees_given_the_published_kernel_and_no_momentum(resnet):
    """torchattack's kernel is √2 times as wide, and it overwrites its momentum at every step."""
    image, bell = random_images(1, side=64), stats.norm.pdf(np.linspace(-3, 3, 15))
    peer = torchattack.TIFGSM(copy.deepcopy(resnet), **PEER)
    peer.gkern = lambda *_: np.outer(bell, bell)
    assert agreement(peer(image, LABEL), "tim", resnet, image, decay=0) > 0.98


def test_bpa_agrees_on_a_resnet50():
    torch.manual_seed(0)
    model, image = torchvision.models.resnet50(num_classes=10).eval(), random_images(1, side=64)
    model.fc.weight.data /= 100
    theirs = torchattack.BPA(copy.deepcopy(model), **PEER, hook_cfg="resnet50")(image, LABEL)
    assert agreement(theirs, "bpa", model, image) > 0.98


def test_torchattacks_mig_is_our_targeted_one(resnet):
    """It raises the label's probability instead of lowering it, and weights its points."""
    image = random_images(1, side=64)
    theirs = torchattack.MIG(copy.deepcopy(resnet), **PEER, s_factor=20)(image, LABEL)
    assert agreement(theirs, "mig", resnet, image, "targets", weighted=True) > 0.98


def test_sims_first_step_is_torchattacks(resnet):
    """From the second on, its Nesterov look-ahead makes it another method."""
    image = random_images(1, side=64)
    theirs = torchattack.SINIFGSM(copy.deepcopy(resnet), **PEER | {"steps": 1}, m=5)(image, LABEL)
    ours = create_attack("sim", resnet, steps=1, bf16=False)(image, LABEL)
    assert ((ours * 255).round() == (theirs * 255).round()).float().mean() > 0.98


def test_pna_agrees_once_torchattacks_attention_is_unfused():
    torch.manual_seed(0)
    model = timm.create_model("vit_tiny_patch16_224", num_classes=10, img_size=64).eval()
    del model.pretrained_cfg
    unfused, image = copy.deepcopy(model), random_images(1, side=64)
    for block in unfused.blocks:
        block.attn.fused_attn = False
    peer = torchattack.PNAPatchOut(
        unfused, **PEER, hook_cfg="vit_base_patch16_224", pna_patchout=False
    )
    assert agreement(peer(image, LABEL), "mim+pna", model, image) > 0.98


@pytest.mark.parametrize(
    ("name", "gradients"),
    [
        *[
            ("mim", 1),
            ("dim", 1),
            ("si-dim", 5),
            ("mig", 20),
            ("gra", 21),
            ("ssa", 20),
            ("sia", 20),
        ],
        *[("pam", 33), ("su", 2), ("bsr", 20), ("ops", 901), ("muig", 36), ("mumodig-all", 13)],
        *[
            ("vmi", 21),
            ("admix", 15),
            ("pgn", 40),
            ("decowa", 40),
            ("l2t", 100),
            ("cfm", 1),
            ("s4st", 1),
        ],
    ],
)
def test_gradients_a_step(surrogate, name, gradients):
    attack, rows = create_attack(name, surrogate, steps=1), []
    attack.surrogate.network.fc.register_forward_hook(
        lambda _, inputs, logits: rows.append(len(logits) * logits.requires_grad)
    )
    attack(random_images(1), LABEL)
    assert sum(rows) == gradients


def test_ilpd_agrees_without_its_noise(resnet):
    image = random_images(1, side=64)
    peer = torchattack.ILPD(copy.deepcopy(resnet), **PEER, sigma=0, feature_layer_cfg="layer2.1")
    assert agreement(peer(image, LABEL), "ilpd", resnet, image, noise=0, step_size=8) > 0.98


@pytest.mark.parametrize(
    ("name", "peer", "theirs", "ours"),
    [
        ("vmi", torchattack.VMIFGSM, {"n": 20}, {}),
        ("admix", torchattack.Admix, {"portion": 0, "num_classes": 10}, {"strength": 0}),
        (
            "decowa",
            torchattack.DeCoWA,
            {"num_warping": 1, "noise_scale": 0},
            {"copies": 1, "reach": 0},
        ),
    ],
)
def test_random_methods_agree_as_far_as_their_draws_allow(resnet, name, peer, theirs, ours):
    torch.manual_seed(0)
    image = random_images(1, side=64)
    found = peer(copy.deepcopy(resnet), **PEER, **theirs)(image, LABEL)
    assert (
        agreement(found, name, resnet, image, **ours)
        > agreement(found, "mim", resnet, image) + 0.05
    )


def test_tgr_is_nearer_to_torchattacks_than_the_plain_gradient_is():
    torch.manual_seed(0)
    model = timm.create_model("vit_tiny_patch16_224", num_classes=10).eval()
    del model.pretrained_cfg
    unfused, image = copy.deepcopy(model), random_images(1, side=224)
    for block in unfused.blocks:
        block.attn.fused_attn = False
    theirs = torchattack.TGR(unfused, **PEER, hook_cfg="vit_base_patch16_224")(image, LABEL)
    assert agreement(theirs, "tgr", model, image) > agreement(theirs, "mim", model, image) + 0.05
