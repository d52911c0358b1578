import pytest
import torch
import torchvision

from spillover import InputError, load_classifier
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
