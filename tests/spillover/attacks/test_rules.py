import pytest
import timm
import torch
import torchvision

from spillover import Classifier, InputError, create_attack, ensemble
from spillover.attacks.rules import SGM
from spillover.attacks.updates import DecayIndicator
from tests.stand_ins import random_images

MODELS = {
    "timm resnet": lambda: timm.create_model("resnet18", zero_init_last=False),
    "torchvision resnet": torchvision.models.resnet50,
    "timm densenet": lambda: timm.models.DenseNet(8, (2, 2)),
    "torchvision densenet": lambda: torchvision.models.DenseNet(8, (2, 2)),
    "vit": lambda: timm.create_model("test_vit"),
    "pit": lambda: timm.create_model("pit_ti_224"),
    "swin": lambda: timm.create_model("swin_tiny_patch4_window7_224", depths=(1, 1, 1, 1)),
}


def logits_and_gradient(model):
    images = random_images(1, side=64).requires_grad_()
    logits = model(images)
    return logits, torch.autograd.grad(logits[0, 3], images)[0].flatten()


@pytest.mark.parametrize(
    ("rule", "kind"),
    [
        *(("sgm", kind) for kind in MODELS if "net" in kind),
        *(("bpa", kind) for kind in MODELS if "resnet" in kind),
        *(("pnapo", kind) for kind in ("vit", "pit", "swin")),
    ],
)
def test_a_rule_turns_the_gradient_and_keeps_the_logits(rule, kind):
    torch.manual_seed(0)
    model = Classifier.wrap(MODELS[kind]())
    logits, gradient = logits_and_gradient(model)
    changed_logits, changed = logits_and_gradient(create_attack(f"mim+{rule}", model).surrogate)
    torch.testing.assert_close(changed_logits, logits, atol=1e-3, rtol=1e-3)
    assert 0 < torch.cosine_similarity(changed.double(), gradient.double(), 0) < 0.9999


def test_sgm_without_damping_keeps_the_direction(surrogate):
    changed = create_attack("mim", surrogate, rules=[SGM(gamma=1)]).surrogate
    directions = (logits_and_gradient(model)[1] for model in (surrogate, changed))
    assert torch.cosine_similarity(*directions, 0) > 0.9999


@pytest.mark.parametrize("name", ["sgm", "bpa", "naa", "su", "pnapo"])
def test_a_surrogate_that_does_not_fit_is_refused(name, surrogate, transformer):
    for model in (
        surrogate if name == "pnapo" else transformer,
        ensemble([surrogate, transformer]),
    ):
        with pytest.raises(InputError, match=r"needs a|no layer"):
            create_attack(name, model)


def test_the_decay_indicator_shrinks_only_steps_that_turned():
    before, after = torch.tensor([0.0, 1, 1]), torch.tensor([1.0, 2, -1])
    assert DecayIndicator(0.5).stride(torch.tensor(2.0), before, after).tolist() == [2, 2, 1]
