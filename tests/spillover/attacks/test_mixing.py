import torch
from torch import nn

from spillover import Classifier
from spillover.attacks.donors import donor_images
from spillover.attacks.mixing import MixedFeatures
from spillover.attacks.views import BlockScaling, Identity, Jitter
from tests.stand_ins import numbered_draws, objective_for, random_images


def linear_objective(images):
    torch.manual_seed(0)
    objective = objective_for(Classifier(nn.Sequential(nn.Flatten(), nn.Linear(192, 50))), images)
    objective.seen = []
    objective.loss = lambda logits, classes: (objective.seen.append(logits), logits[:, 0])[1]
    return objective


def test_cfm_blends_each_channel_with_one_donors_by_its_own_share():
    images = random_images(1, side=8)
    objective = linear_objective(images)
    MixedFeatures(Identity(), probability=1)(images, objective, numbered_draws(1))
    own, donors = (
        objective.surrogate(images),
        objective.surrogate(donor_images((8, 8), images.device)),
    )
    shares = (objective.seen[0] - own) / (donors - own)
    (fitting,) = shares[((shares > -1e-3) & (shares < 0.751)).all(1)]
    assert fitting.std() > 0.15


def test_ftm_learns_a_shift_against_the_attack_of_a_hundredth_of_the_norm():
    images = random_images(1, side=8)
    objective, estimator = (
        linear_objective(images),
        MixedFeatures(Identity(), 1, ratio=0, tuning=0.01),
    )
    for step in range(2):
        estimator(images, objective, numbered_draws(1).fork(step))
    first, second = objective.seen
    torch.testing.assert_close(second - first, -0.01 * first.norm() * torch.eye(50)[:1])


def test_s4sts_blocks_are_untouched_at_scale_one_and_otherwise_shrink_onto_black():
    images = 0.5 + random_images(16) / 2
    torch.testing.assert_close(
        BlockScaling(ratio=1)(images, numbered_draws(16)), images, atol=1e-4, rtol=0
    )
    black = (BlockScaling()(images, numbered_draws(16)) == 0).float().mean()
    assert 0.05 < black < 0.25


def test_s4sts_jitter_leaves_grey_grey():
    found = Jitter()(random_images(16)[:, :1].expand(-1, 3, -1, -1), numbered_draws(16))
    torch.testing.assert_close(found, found[:, :1].expand_as(found))
