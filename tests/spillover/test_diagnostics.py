import pytest
import torch
from torch import nn

from spillover import Classifier
from spillover.diagnostics import attribution, path_similarity
from tests.stand_ins import random_images


def test_attributions_add_up_to_the_change_in_the_logit(surrogate):
    (image,) = random_images(1)
    logits = surrogate(torch.stack([image, 0 * image]))[:, 3]
    total = attribution(surrogate, image, 3, points=512).sum().item()
    assert total == pytest.approx((logits[0] - logits[1]).item(), rel=0.05, abs=0.02)


def test_a_linear_two_class_model_has_one_gradient_direction(surrogate):
    (image,), linear = random_images(1), nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 2))
    torch.testing.assert_close(path_similarity(Classifier(linear), image, 0), torch.ones(10, 10))
    assert path_similarity(surrogate, image, 0)[0, -1] < 0.9
