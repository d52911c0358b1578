import copy

import numpy as np
import pytest
import torch
import torchattack
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from spillover import Attack, InputError, MuMoDIG, defend
from spillover.attacks.estimators import Views
from tests.stand_ins import random_images


def small_network(scale=1.0):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Linear(3600, 10)
    )
    network[-1].weight.data *= scale
    return network


def test_the_loop_is_torchattacks_mi_fgsm():
    network, images, labels = small_network().eval(), random_images(4), torch.arange(4)
    theirs = torchattack.MIFGSM(network, device=torch.device("cpu"), eps=16 / 255)(images, labels)
    ours = Attack(network, Views(), bf16=False)(images, labels)
    assert ((ours * 255).round() == (theirs * 255).round()).float().mean() > 0.999


@given(st.integers(0, 255), st.integers(0, 1000), st.booleans())
def test_output_is_8_bit_and_within_the_budget(epsilon, seed, bf16):
    images = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(seed))
    attack = MuMoDIG(small_network(), epsilon=epsilon, steps=2, step_size=200, seed=seed, bf16=bf16)
    levels = attack(images) * 255
    torch.testing.assert_close(levels, levels.round().clamp(0, 255))
    assert (levels.round() - (images * 255).round()).abs().max() <= epsilon


def test_an_image_gets_the_same_result_alone_and_in_a_batch(surrogate):
    images, labels = random_images(3), torch.arange(3)
    together = MuMoDIG(surrogate, steps=3)(images, labels)
    assert torch.equal(MuMoDIG(surrogate, steps=3)(images[2:], labels[2:]), together[2:])
    assert not torch.equal(MuMoDIG(surrogate, steps=3, seed=1)(images, labels), together)


def test_images_that_share_a_chunk_do_not_mix(surrogate):
    images, labels = random_images(3), torch.arange(3)
    apart, mixed = (
        MuMoDIG(surrogate, steps=1, chunk_size=size, bf16=False)(images, labels) for size in (2, 64)
    )
    assert (apart == mixed).float().mean() > 0.999


def test_the_callers_model_is_left_as_it_was():
    network = small_network().train()
    before = copy.deepcopy(network.state_dict())
    MuMoDIG(network, steps=1)(random_images(2))
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert all(module.training and not module._forward_hooks for module in network.modules())
    assert all(p.requires_grad and p.grad is None for p in network.parameters())


@pytest.mark.parametrize("context", [torch.inference_mode, torch.no_grad])
def test_it_works_where_gradients_are_off(context):
    expected = MuMoDIG(small_network(), steps=1)(random_images(2), torch.arange(2))
    with context():
        adversarial = MuMoDIG(small_network(), steps=1)(random_images(2), torch.arange(2))
    assert torch.equal(adversarial, expected)


@pytest.mark.parametrize("scale", [1, 10_000])
def test_flat_images_and_saturated_logits_stay_finite(scale):
    images = torch.tensor([0.0, 128 / 255, 1.0]).view(3, 1, 1, 1).expand(3, 3, 32, 32)
    adversarial = MuMoDIG(small_network(scale), steps=2)(images)
    assert (adversarial - images).abs().max() <= 16.001 / 255


def test_a_nan_surrogate_is_an_error():
    with pytest.raises(InputError, match="NaN"):
        MuMoDIG(small_network(float("nan")), steps=1)(random_images(1), torch.tensor([0]))


@pytest.mark.parametrize("labels", [[0], [0, 10], [0, -1], [0.0, 1.0]])
def test_bad_labels_are_refused(labels):
    with pytest.raises(InputError, match="class"):
        MuMoDIG(small_network())(random_images(2), torch.tensor(labels))


@pytest.mark.parametrize(("bf16", "dtype"), [(False, torch.float32), (True, torch.bfloat16)])
def test_the_surrogate_runs_in_the_precision_that_was_asked_for(surrogate, bf16, dtype):
    attack, seen = MuMoDIG(surrogate, steps=1, bf16=bf16), set()
    attack.surrogate.network.fc.register_forward_hook(
        lambda _, inputs, output: seen.add(output.dtype)
    )
    attack(random_images(1), [0])
    assert seen == {dtype}


@pytest.mark.parametrize("loss", ["cross-entropy", "probability"])
def test_a_saturated_softmax_is_still_attacked(loss):
    network, images = small_network(10_000).eval(), random_images(4)
    adversarial = Attack(network, Views(), loss=loss, bf16=False)(images)
    assert (network(adversarial).argmax(1) != network(images).argmax(1)).all()


def test_numpy_images_and_narrow_labels_are_taken():
    attack, images = MuMoDIG(small_network(), steps=1), random_images(2)
    assert torch.equal(attack(images.numpy(), np.array([1, 2], np.uint8)), attack(images, [1, 2]))


class Changed(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change, self.network = change, small_network()

    def forward(self, images):
        return self.network(self.change(images))


@pytest.mark.parametrize(
    ("change", "message"), [(torch.round, "gradient is zero"), (torch.detach, "gives no gradient")]
)
def test_a_surrogate_without_a_gradient_is_an_error(change, message):
    with pytest.raises(InputError, match=message):
        MuMoDIG(Changed(change))(random_images(1))


@pytest.mark.parametrize("defense", ["jpeg", "bit-depth"])
def test_our_defences_are_attacked_straight_through(surrogate, defense):
    defended, images = defend(surrogate, defense), random_images(8)
    adversarial = Attack(defended, Views(), bf16=False)(images)
    assert (defended.predict(adversarial) != defended.predict(images)).sum() >= 6
