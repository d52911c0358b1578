"""A baseline that did other work would make the speed ratios meaningless."""

import torch

from benchmarks.plain_flow import PlainFlow
from spillover.flow import DualFlow, Recipe
from tests.stand_ins import random_images


def test_the_plain_loop_samples_what_we_do(stable_diffusion):
    recipe, images = Recipe({1: "cat", 7: "dog"}, stable_diffusion, resolution=48), random_images(2)
    plain = PlainFlow(recipe, torch.device("cpu"), torch.float32).generate(images, condition=1)
    torch.testing.assert_close(plain, DualFlow(recipe)(images, 7), atol=0.51 / 255, rtol=0)


def test_the_plain_loop_trains_as_many_weights_as_often(stable_diffusion, surrogate):
    recipe = Recipe({1: "cat"}, stable_diffusion, resolution=32)
    plain = PlainFlow(recipe, torch.device("cpu"), torch.float32)
    plain.train_batch(random_images(2), surrogate, optimizer := plain.optimizer())
    ours = DualFlow(recipe).backbone.trained_parameters()
    assert [state["step"] for state in optimizer.state.values()] == [6] * len(ours)
