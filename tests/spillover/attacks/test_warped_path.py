import pytest
import timm
import torch
import torchvision
from scipy import stats
from torch import nn

from spillover import Classifier, InputError, create_attack
from spillover.attacks.estimators import PerturbationPath
from spillover.attacks.rules import Shortcuts
from spillover.attacks.views import Identity
from tests.stand_ins import numbered_draws, objective_for, random_images


@pytest.mark.parametrize(
    ("name", "gradients"),
    [("spillover-fast", 7), ("spillover-plus", 70), ("spillover-targeted", 70)],
)
def test_gradients_an_image(surrogate, name, gradients):
    attack, rows = create_attack(name, surrogate), []
    attack.surrogate.class_count()
    attack.surrogate.register_forward_hook(lambda _, inputs, output: rows.extend(output))
    attack(random_images(3), torch.arange(3))
    assert len(rows) == 3 * gradients


def test_the_estimate_is_the_mean_gradient_along_the_path():
    """For the loss Σ x³/3 between 0 and 1, that is the mean of t² over t from 0.4 to 1."""
    clean = torch.zeros(1, 3, 2, 2)
    objective = objective_for(lambda x: (x**3 / 3).flatten(1), clean, chunk_size=500)
    objective.loss = lambda logits, classes: logits.sum(1)
    estimate = PerturbationPath(Identity(), 0.4, 4000)(clean + 1, objective, numbered_draws(1))
    assert estimate.mean() == pytest.approx(stats.uniform(0.4, 0.6).moment(2), rel=0.02)


@pytest.mark.parametrize(
    "build",
    [
        lambda: timm.models.resnet.BasicBlock(4, 4, act_layer=nn.Identity),
        lambda: timm.models.vision_transformer.Block(4, 1, init_values=1.0),
    ],
)
def test_shortcuts_scales_the_branchs_share_of_the_gradient(build):
    torch.manual_seed(0)
    block = build().eval()
    if hasattr(block, "ls2"):
        block.ls2.gamma.data.zero_()  # One branch, so that the gradient is linear in γ.
    x = torch.randn(*[2, 4, 4, 4][: 3 if hasattr(block, "ls2") else 4], requires_grad=True)
    plain, damped = (Classifier(block) for _ in range(2))
    Shortcuts(0.7).install(damped)
    outputs, weights = [model.network(x) for model in (plain, damped)], torch.rand_like(x)
    whole, found = (torch.autograd.grad(output, x, weights)[0] for output in outputs)
    assert torch.equal(*outputs)
    assert not torch.allclose(whole, weights)
    torch.testing.assert_close(found, weights + 0.7 * (whole - weights))


def test_a_surrogate_without_shortcuts_is_attacked_as_it_is():
    network, images = nn.Sequential(nn.Flatten(), nn.Linear(3072, 4)), random_images(2)
    damped, whole = (create_attack("spillover-fast", network, gamma=g)(images) for g in (0.7, 1))
    assert torch.equal(damped, whole)


def test_a_temperature_of_three_is_the_soft_cross_entropy(surrogate):
    warm, soft, plain = (
        create_attack("spillover-fast", surrogate, **settings)(random_images(2), targets=3)
        for settings in ({"temperature": 3}, {"loss": "soft-cross-entropy"}, {})
    )
    assert torch.equal(warm, soft)
    assert not torch.equal(warm, plain)


def test_slowing_steps_shrink_evenly():
    """A linear model's gradient keeps its sign, so the steps of 1.7 and 1 times 10 levels add."""
    network = nn.Sequential(nn.Flatten(), nn.Linear(3072, 2))
    grey = torch.full((1, 3, 32, 32), 128 / 255)
    attack = create_attack(
        "mim", network, epsilon=64, steps=2, step_size=10, update="slowing", bf16=False
    )
    assert (255 * (attack(grey, 0) - grey)).abs().round().unique().tolist() == [27]


def test_a_budget_of_zero_changes_nothing(surrogate):
    images = random_images(1)
    assert torch.equal(create_attack("spillover-fast", surrogate, epsilon=0)(images), images)


@pytest.mark.parametrize(
    "setting", [{"start": 2}, {"gamma": 0}, {"copies": 0}, {"steps": 0}, {"temperature": 0}]
)
def test_settings_out_of_range_are_refused(surrogate, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        create_attack("spillover-plus", surrogate, **setting)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "convnext_atto",
            "efficientnet_b0",
            "mobilenetv3_small_050",
            "regnetx_002",
            "resnetv2_18",
        ),
        *(
            "visformer_tiny",
            "cait_xxs24_224",
            "torchvision:swin_t",
            "torchvision:mobilenet_v3_small",
        ),
        *("torchvision:regnet_x_400mf", "torchvision:convnext_tiny", "torchvision:efficientnet_b0"),
    ],
)
def test_shortcuts_finds_the_branches_of_common_architectures(name):
    with torch.device("cpu" if "torchvision:regnet" in name else "meta"):
        library, _, architecture = name.rpartition(":")
        model = Classifier(
            (torchvision.models.get_model if library else timm.create_model)(architecture)
        )
    Shortcuts().install(model)
    assert sum(bool(module._forward_hooks) for module in model.modules()) >= 6
