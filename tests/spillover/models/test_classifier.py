import pytest
import timm
import torch
from torch import nn

from spillover import Classifier, InputError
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
