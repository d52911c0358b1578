from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision

from spillover import InputError, load_classifier
from spillover.models.papers import PAPER_MODELS
from spillover.models.speedups import for_gradients
from tests.stand_ins import random_images


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet18.tv_in1", "Did you mean 'resnet18.tv_in1k'"),
        ("local-dir:nowhere", "Cannot load the model 'local-dir:nowhere'"),
        ("torchvision:resnet18.V9", "IMAGENET1K_V1"),
    ],
)
def test_bad_names_are_explained(name, message):
    with pytest.raises(InputError, match=message):
        load_classifier(name)


def test_torchvision_weights_bring_their_preprocessing(monkeypatch):
    weights = torchvision.models.GoogLeNet_Weights.IMAGENET1K_V1
    network = torchvision.models.googlenet(transform_input=True, init_weights=False).eval()
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *_, **__: network.state_dict())
    classifier, images = load_classifier("torchvision:googlenet"), random_images(1, side=224)
    assert classifier.name == "torchvision:googlenet.IMAGENET1K_V1"
    expected = network(weights.transforms(resize_size=224)(images))
    torch.testing.assert_close(classifier(images), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", sorted(PAPER_MODELS.keys() - {"HGD"}))
def test_the_papers_names_are_pinned_to_weights_that_exist(name):
    spec = PAPER_MODELS[name]
    pinned = spec if isinstance(spec, str) else spec["architecture"]
    if pinned.startswith("torchvision:"):
        architecture, tag = pinned.removeprefix("torchvision:").split(".")
        assert tag in torchvision.models.get_model_weights(architecture).__members__
    else:
        assert pinned in timm.list_pretrained()


def test_a_published_checkpoint_loads_by_its_paper_name():
    with pytest.raises(InputError, match=r"weights/imagenet_model_weights_4px.*fast_adversarial"):
        load_classifier("AT")
    network = torchvision.models.resnet50().eval()
    state = {f"module.{k}": v for k, v in network.state_dict().items() if "tracked" not in k}
    Path("weights").mkdir()
    torch.save(
        {"state_dict": state, "optimizer": {"lr": np.float64(0.1)}},
        "weights/imagenet_model_weights_4px.pth.tar",
    )
    images = random_images(1, side=299)
    normalised = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms(
        crop_size=299, resize_size=299
    )(images)
    torch.testing.assert_close(load_classifier("AT")(images), network(normalised))


def test_an_ensemble_averages_logits_of_members_at_their_own_sizes(surrogate_name, victim_name):
    images, names = random_images(2, side=50), [surrogate_name, victim_name]
    first, second = (load_classifier(name)(images) for name in names)
    torch.testing.assert_close(
        for_gradients(load_classifier(names))(images), (first + second) / 2, atol=1e-4, rtol=0
    )
