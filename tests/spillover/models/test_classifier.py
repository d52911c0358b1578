import threading
from types import SimpleNamespace

import pytest
import timm
import torch
from torch import nn
from torch.nn.utils import prune
from torchvision.transforms.functional import to_pil_image, to_tensor

from spillover import Classifier, InputError, create_attack, ensemble
from tests.probes import SmallNetwork
from tests.stand_ins import random_images


def test_a_timm_model_gets_its_own_preprocessing():
    network = timm.create_model("test_vit").eval()
    images, config = random_images(2, side=160), network.pretrained_cfg
    mean, std = (torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    classifier = Classifier.wrap(network)
    torch.testing.assert_close(classifier(images), network((images - mean) / std))
    assert classifier(random_images(1, side=299)).shape == (1, 1000)


@pytest.mark.parametrize("name", ["resnet50.a1_in1k", "resnext50_32x4d.tv2_in1k"])
def test_the_papers_resnets_are_fed_224_pixels(name):
    with torch.device("meta"):
        classifier = Classifier.wrap(timm.create_model(name))
    assert (classifier.name, tuple(classifier.size)) == (name, (224, 224))


def test_it_stays_frozen_inside_a_training_parent(surrogate):
    nn.ModuleList([surrogate]).train()
    assert not any(module.training for module in surrogate.modules())
    assert not any(parameter.requires_grad for parameter in surrogate.parameters())


def test_predictions_are_float32_under_autocast():
    network = nn.Sequential(nn.Flatten(), nn.Linear(3, 2, bias=False))
    network[1].weight.data = torch.tensor([[1.0, 0, 0], [1.0001, 0, 0]])
    with torch.autocast("cpu", torch.bfloat16):
        assert Classifier(network).predict(torch.ones(1, 3, 1, 1)) == 1


def test_nan_logits_are_an_error():
    with pytest.raises(InputError, match="broken returned NaN"):
        Classifier(nn.Flatten(), std=(0.0,) * 3, name="broken").predict(torch.zeros(1, 3, 1, 1))


class Unusual(nn.Module):
    """`SmallNetwork`'s function, in a form that runs in plain PyTorch."""

    def __init__(self, finish=lambda logits: logits, start=lambda images: images):
        super().__init__()
        self.start, self.inner, self.finish = start, small(), finish

    def forward(self, images):
        return self.finish(self.inner(self.start(images)))


def small():
    torch.manual_seed(0)
    return SmallNetwork(4).eval()


def pruned():
    network = small()
    prune.identity(network[0], "weight")
    return network


def locked():
    network = small()
    network.lock = threading.Lock()
    return network


FORMS = {
    "tuple": lambda: Unusual(lambda logits: (logits, logits.mean())),
    "loss first": lambda: Unusual(lambda logits: (logits.mean(), logits)),
    "dict": lambda: Unusual(lambda logits: {"features": 0 * logits, "logits": logits}),
    "attribute": lambda: Unusual(lambda logits: SimpleNamespace(logits=logits)),
    "unflattened": lambda: Unusual(lambda logits: logits[..., None, None]),
    "softmax": lambda: Unusual(lambda logits: logits.softmax(1)),
    "double": lambda: small().double(),
    "half": lambda: small().half(),
    "casts for itself": lambda: Unusual(start=torch.Tensor.double).double(),
    "parallel": lambda: nn.DataParallel(small()),
    "compiled": lambda: torch.compile(small()),
    "scripted": lambda: torch.jit.script(small()),
    "traced": lambda: torch.jit.trace(small(), random_images(1)),
    "pruned": pruned,
    "locked": locked,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_a_network_is_scored_and_attacked_alike(form):
    images, network = random_images(3), FORMS[form]()
    found = Classifier.wrap(network).logits(images).log_softmax(1)
    torch.testing.assert_close(found, small()(images).log_softmax(1), atol=2e-3, rtol=0)
    attacked = (
        create_attack("fgsm", one, bf16=False)(images, [0, 1, 2]) for one in (network, small())
    )
    assert torch.eq(*attacked).float().mean() > 0.97


def test_a_wrapped_timm_model_keeps_its_preprocessing():
    network, images = timm.create_model("test_resnet").eval(), random_images(1)
    assert torch.equal(
        Classifier.wrap(nn.DataParallel(network))(images), Classifier.wrap(network)(images)
    )


def test_a_timm_model_built_for_another_size_gets_that_size():
    assert Classifier.wrap(timm.create_model("test_vit", img_size=48)).size == (48, 48)


def test_a_grey_model_gets_what_pillow_would_give_it():
    network, images = nn.Sequential(nn.Conv2d(1, 2, 32), nn.Flatten()), random_images(1)
    grey = to_tensor(to_pil_image(images[0]).convert("L"))[None]
    torch.testing.assert_close(Classifier(network)(images), network(grey), atol=5e-3, rtol=0)


@pytest.mark.parametrize("finish", [nn.Identity(), nn.Sigmoid()])
def test_one_score_is_two_classes(finish):
    torch.manual_seed(0)
    linear, images = nn.Sequential(nn.Flatten(), nn.Linear(3072, 1)), random_images(16)
    linear[1].bias.data -= linear(images).median().detach() + 1e-3
    found = Classifier(nn.Sequential(linear, finish)).predict(images)
    assert found.tolist() == (linear(images)[:, 0] > 0).long().tolist()
    assert 0 < found.sum() < 16


def test_a_model_that_gives_no_logits_is_refused():
    with pytest.raises(InputError, match="must return logits"):
        Classifier(Unusual(lambda logits: logits.argmax(1))).class_count((32, 32))


def test_an_ensembles_members_meet_by_name():
    first = Classifier(small(), classes="abcd")
    flipped = Classifier(Unusual(lambda logits: logits.flip(1)), classes="dcba")
    torch.testing.assert_close(
        ensemble([first, flipped])(random_images(2)), first(random_images(2))
    )
