import pytest
import torch
from torch import nn

from spillover import create_attack
from spillover.attacks.white_box import _checkpoints
from tests.stand_ins import random_images


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_apgd_breaks_a_linear_model_exactly_where_it_can_be_broken(classes):
    torch.manual_seed(classes)
    linear, images, epsilon = nn.Linear(192, classes), 0.25 + random_images(200, side=8) / 2, 1
    images, network = (255 * images).round() / 255, nn.Sequential(nn.Flatten(), linear)
    linear.bias.data -= network(images).mean(0).detach()
    logits, labels = network(images).detach(), network(images).argmax(1)
    reach = epsilon / 255 * (linear.weight[None] - linear.weight[labels, None]).abs().sum(2)
    best = (logits + reach).scatter(1, labels[:, None], -1e9).amax(1) - logits.amax(1)
    fell = (
        network(create_attack("apgd", network, epsilon=epsilon, bf16=False)(images)).argmax(1)
        != labels
    )
    clear = best.abs() > 2e-3
    assert 10 < fell.sum() < 190
    assert torch.equal(fell[clear], best[clear] > 0)


def test_apgd_spends_nothing_on_an_image_that_has_fallen(surrogate):
    attack, images = create_attack("apgd", surrogate, bf16=False), random_images(8)
    wrong = (surrogate.predict(images) + 1) % 10
    assert torch.equal(attack(images, wrong), images)
    assert attack.gradients_taken == 0
    assert (surrogate.predict(attack(images)) != surrogate.predict(images)).all()
    assert attack.gradients_taken < 8 * 10


def test_apgd_is_at_least_as_strong_as_pgd(surrogate):
    images = random_images(40)
    kept = [
        (
            surrogate.predict(create_attack(name, surrogate, epsilon=1, bf16=False)(images))
            == surrogate.predict(images)
        ).sum()
        for name in ("apgd", "pgd", "noise")
    ]
    assert kept[0] <= kept[1] < kept[2]


def test_the_checkpoints_are_the_papers():
    assert list(_checkpoints(100))[:8] == [22, 41, 57, 70, 80, 87, 93, 99]


def test_noise_moves_every_value_by_the_whole_budget(surrogate):
    images = torch.full((1, 3, 32, 32), 128 / 255)
    change = (255 * (create_attack("noise", surrogate, epsilon=5)(images) - images)).round()
    assert change.unique().tolist() == [-5, 5]
    assert change.mean().abs() < 0.3
