import copy

import pytest
import torch
import torch.nn.functional as F

from spillover import Classifier
from spillover.budget import to_levels
from spillover.critic import Critic
from spillover.flow import Training
from tests.probes import SmallNetwork
from tests.stand_ins import numbered_draws, random_images


def train_one_batch(flow, surrogate, training=Training(), rate=1e-2, images=None):  # noqa: B008
    optimizer = torch.optim.Adam(flow.backbone.trained_parameters().values(), rate)
    images, losses = random_images(2) if images is None else images, []
    for step in training.steps(flow, Critic(surrogate), images, numbered_draws(len(images))):
        step.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(step.loss.item())
    return losses


def drawn_targets(count):
    return torch.tensor([1, 7])[numbered_draws(count).choice(2)]


@pytest.mark.parametrize("variant", ["cascading-ode", "cascading-sde", "random-sde"])
@pytest.mark.parametrize("constraint", ["clip", "l2"])
def test_n_updates_a_batch_change_only_the_adapter(make_flow, surrogate, variant, constraint):
    flow = make_flow(variant=variant, steps=3)
    before = copy.deepcopy(flow.state_dict())
    assert len(train_one_batch(flow, surrogate, Training(constraint=constraint))) == 3
    changed = {name for name, value in flow.state_dict().items() if not value.equal(before[name])}
    assert changed == {name for name in before if "lora_" in name}


def test_without_updates_the_last_loss_is_that_of_the_sample(make_flow, surrogate):
    flow, images, targets = make_flow(trained=True), random_images(2), drawn_targets(2)
    (sample,) = flow.sample(to_levels(images), [targets])
    clipped = (images + (sample - images).clamp(-16 / 255, 16 / 255)).clamp(0, 1)
    expected = F.cross_entropy(surrogate(clipped), targets).item()
    assert train_one_batch(flow, surrogate, rate=0)[-1] == pytest.approx(expected, rel=1e-5)


def test_the_next_state_comes_from_the_weights_before_the_update(make_flow, surrogate):
    shown = {}
    for rate in (0, 0.1):
        flow, shown[rate] = make_flow(steps=3, trained=True), []
        flow.backbone.unet.register_forward_pre_hook(
            lambda module, inputs, seen=shown[rate]: seen.append(inputs[0])
        )
        train_one_batch(flow, surrogate, rate=rate)
    same = [torch.equal(*pair) for pair in zip(shown[0], shown[0.1], strict=True)]
    assert same == [True] * 5 + [False]  # Three steps out, and two of the three back.


@pytest.mark.parametrize(("constraint", "learns"), [("clip", False), ("l2", True)])
def test_only_clipping_stops_the_gradient(make_flow, surrogate, constraint, learns):
    flow, training = make_flow(epsilon=0), Training(constraint=constraint, l2_weight=0)
    step = next(training.steps(flow, Critic(surrogate), random_images(2), numbered_draws(2)))
    gradients = torch.autograd.grad(step.loss, list(flow.backbone.trained_parameters().values()))
    assert step.clipped_share == 1
    assert any(gradient.any() for gradient in gradients) == learns


def test_the_l2_term_is_the_distance_from_the_forward_trajectory(make_flow, surrogate):
    flow = make_flow(trained=True)
    plain, pulled = (
        train_one_batch(flow, surrogate, Training(constraint="l2", l2_weight=weight), rate=0)[0]
        for weight in (0, 1000)
    )
    trajectory = flow.forward_flow(flow.backbone.encode(random_images(2)), flow.grid)
    state, _ = flow.reverse_step(trajectory[5], 250, 200, numbered_draws(2).choice(2), None)
    assert pulled - plain == pytest.approx(1000 * F.mse_loss(state, trajectory[4]).item(), rel=1e-3)


def test_under_bf16_each_timestep_sees_the_weights_just_updated(make_flow, surrogate):
    def losses(cache_enabled, rate):
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=cache_enabled):
            return train_one_batch(make_flow(steps=3, epsilon=64), surrogate, rate=rate)

    updated = losses(cache_enabled=True, rate=0.1)
    assert updated == losses(cache_enabled=False, rate=0.1)
    frozen = losses(cache_enabled=True, rate=0)
    assert [a == b for a, b in zip(updated, frozen, strict=True)] == [True, False, False]


def test_gradient_checkpointing_changes_nothing(make_flow, surrogate):
    flow = make_flow()
    flow.backbone.enable_gradient_checkpointing()
    assert flow.backbone.unet.is_gradient_checkpointing
    assert flow.backbone.vae.is_gradient_checkpointing
    assert train_one_batch(flow, surrogate) == pytest.approx(
        train_one_batch(make_flow(), surrogate)
    )


def test_masked_squares_show_the_clean_image_and_move_every_step(make_flow, surrogate):
    model, images, shown = copy.deepcopy(surrogate), random_images(1, side=128), []
    model.register_forward_pre_hook(lambda module, inputs: shown.append(inputs[0]))
    train_one_batch(
        make_flow(steps=2, resolution=32), model, Training(mask_share=0.25), images=images
    )
    clean = [F.avg_pool2d((x == images).all(1).float(), 32) == 1 for x in shown]
    assert [int(squares.sum()) for squares in clean] == [4, 4]
    assert not clean[0].equal(clean[1])


def test_a_batch_norm_surrogate_is_left_as_it_was(make_flow):
    network = SmallNetwork(10).train()
    before, surrogate = copy.deepcopy(network.state_dict()), Classifier(network)
    torch.nn.ModuleList([flow := make_flow(steps=1), surrogate]).train()
    train_one_batch(flow, surrogate)
    for model in (network, surrogate.network):
        torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert network.training
