"""A figure that says nothing about robustness is an error."""

import random

import pytest
import torch
from torch import nn

from spillover import InputError, create_attack, evaluate
from spillover.evaluation.checks import require_better_than_chance
from tests.stand_ins import random_images


@pytest.mark.parametrize(
    ("right", "n", "classes", "stops"),
    [
        (8, 24, 4, True),
        (0, 20, 1000, True),
        (33, 64, 2, True),
        (0, 1, 4, False),
        (10, 64, 1000, False),
        (45, 64, 2, False),
    ],
)
def test_only_sure_nearness_to_chance_stops_a_run(right, n, classes, stops):
    labels = torch.arange(n) % classes
    predictions = torch.cat([labels[:right], (labels[right:] + classes // 2) % classes])
    if stops:
        with pytest.raises(InputError, match="where chance gives"):
            require_better_than_chance("It", predictions, labels, classes)
    else:
        require_better_than_chance("It", predictions, labels, classes)


def test_a_model_that_always_names_the_commonest_class_is_at_chance():
    labels = (torch.arange(300) < 60).long()
    with pytest.raises(InputError, match="right on 80%"):
        require_better_than_chance("It", 0 * labels, labels, 2)


@pytest.mark.parametrize("broken", ["surrogate", "victim"])
def test_a_broken_model_stops_the_run_before_any_attack(surrogate, victim_name, dataset, broken):
    models = {"surrogate": surrogate, "victim": surrogate} | {broken: victim_name}
    with pytest.raises(InputError, match="size, mean, std"):
        evaluate(
            lambda *_: pytest.fail("It attacked."),
            models["victim"],
            dataset,
            surrogate=models["surrogate"],
            size=32,
        )


def test_an_attack_that_changes_nothing_is_an_error(surrogate, dataset):
    with pytest.raises(InputError, match="unchanged"):
        evaluate(lambda images, labels: images, surrogate, dataset)


class Coin(nn.Module):
    def forward(self, values):
        return values + 3 * random.random() * torch.randn_like(values)


def test_chance_in_a_victim_or_a_defence_is_not_the_attacks(surrogate):
    noisy = surrogate.with_network(nn.Sequential(surrogate.network, Coin()), "noisy")
    attack, images = create_attack("fgsm", surrogate, epsilon=0), random_images(24)
    first, second = (
        evaluate(attack, noisy, images, defenses=[Coin()], batch_size=size) for size in (5, 8)
    )
    assert torch.equal(first.records.prediction[:, 0, 0], first.records.clean_prediction)
    assert torch.equal(first.records.prediction, second.records.prediction)
    assert first.results[0].clean_accuracy < 100
    assert sum("is random" in note for note in first.notes) == 2
