"""What every registered attack promises."""

import copy
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F

from spillover import create_attack
from spillover.attacks import METHODS
from tests.stand_ins import numbered_draws, objective_for, random_images

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
SHORTER = {"ops": {"noises": 3, "operators": 3}, "sia": {"copies": 6}, "bsr": {"copies": 6}}
SHORTER |= {"l2t": {"copies": 6}, "decowa": {"copies": 3}, "pgn": {"neighbours": 4}}
SHORTER |= {"bfa": {"layer": "layer2", "points": 4}, "ilpd": {"layer": "layer2"}}

pytestmark = pytest.mark.parametrize("name", [*METHODS, "mumodig+sgm", "mumodig+pnapo", "ssa+bpa"])


@pytest.fixture
def model(name, surrogate, transformer):
    return copy.deepcopy(transformer if "pna" in name or name == "tgr" else surrogate)


@pytest.fixture
def make(name, model):
    return lambda **settings: create_attack(
        name, model, **{"steps": 3, "bf16": False} | SHORTER.get(name, {}) | settings
    )


@pytest.mark.parametrize("bf16", [False, True])
def test_budget_and_range(make, bf16):
    images = torch.cat([random_images(1), torch.zeros(1, 3, 32, 32), torch.ones(1, 3, 32, 32)])
    levels = make(epsilon=5, step_size=4, bf16=bf16)(images) * 255
    torch.testing.assert_close(levels, levels.round().clamp(0, 255))
    assert (levels - images * 255).abs().max().round() == 5


def test_seeding(make):
    images, labels = random_images(2), torch.tensor([1, 2])
    state = torch.get_rng_state()
    together = make(steps=1)(images, labels)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(make(steps=1)(images, labels), together)
    alone = make(steps=1, chunk_size=3)(images[1:], labels[1:])
    assert (alone == together[1:]).float().mean() > 0.99


def test_inference_mode_as_in_lightnings_loops_changes_nothing(make):
    expected = make(steps=1)(random_images(2), torch.tensor([1, 2]))
    with torch.inference_mode():
        assert torch.equal(make(steps=1)(random_images(2), torch.tensor([1, 2])), expected)


def test_the_surrogate_is_left_untouched(make, model):
    images = random_images(1).requires_grad_()
    before, modules = copy.deepcopy(model.state_dict()), list(model.modules())
    (gradient,) = torch.autograd.grad(model(images).max(), images)
    make(steps=1)(images)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert list(model.modules()) == modules
    assert not any(module._forward_hooks for module in modules)
    assert torch.equal(torch.autograd.grad(model(images).max(), images)[0], gradient)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_the_loss_moves_the_right_way(name, make, model, device):
    if name == "noise":
        pytest.skip("It follows no loss.")
    model.to(device)
    images = random_images(8).to(device)
    if name == "muig":  # It reverses the gradient wherever its noise lies above the image.
        images = 0.6 + 0.4 * images
    labels, targets = model(images).topk(2).indices.T
    attack = make(steps=10, step_size=1.6)
    away, towards = attack(images, labels), attack(images, targets=targets)
    assert F.cross_entropy(model(away), labels) > F.cross_entropy(model(images), labels)
    assert F.cross_entropy(model(towards), targets) < F.cross_entropy(model(images), targets)


def test_nothing_in_the_loop_waits_for_the_device(name, make, monkeypatch):
    if name == "apgd":
        pytest.skip("It looks at each step for images that have fallen.")
    attack, images = make(steps=1), torch.empty(2, 3, 32, 32, device="meta")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    # Meta tensors have no values, so reading one on the host raises.
    objective = objective_for(attack.surrogate.to("meta"), images)
    assert attack.ascend(objective, numbered_draws(2, device="meta"), 1).is_meta


def test_each_image_has_its_own_budget(make):
    images = 0.3 + 0.4 * random_images(3)
    mixed = make(steps=1)(images, [0, 1, 2], epsilon=[0, 3, 9])
    alone = make(steps=1, epsilon=9)(images[2:], [2])
    changes = (255 * mixed - (255 * images).round()).round().abs().amax((1, 2, 3))
    assert changes[0] == 0
    assert changes[1] <= 3
    assert (alone == mixed[2:]).float().mean() > 0.98


def test_the_stated_cost_is_the_counted_one(name, make, model):
    attack, images = make(steps=2), random_images(2)
    attack(images, model.predict(images))
    if name == "apgd":  # It stops early.
        assert 0 < attack.gradients_taken <= 2 * attack.cost
    else:
        assert attack.gradients_taken == 2 * attack.cost
