import pytest
import timm
import torch
import torchvision
from torch import nn

from spillover import Classifier
from spillover.models.speedups import for_gradients
from tests.stand_ins import random_images


class Awkward(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.conv, self.norm = how, nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
        if how == "hooked":
            self.conv.register_forward_hook(lambda module, inputs, output: output.relu())

    def forward(self, x):
        y = self.conv(x)
        z = self.norm(y)
        if self.how == "output used twice":
            z = z + y
        if self.how == "module used twice":
            z = self.conv(z)
        if self.how == "untraceable" and x.sum() > 0:
            z = -z
        return z.mean((2, 3))


def tuned_and_checked(network):
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            for statistic in (module.running_mean, module.running_var, module.weight.data):
                statistic.uniform_(0.5, 1.5)
    classifier = Classifier(network)
    tuned, images = (
        for_gradients(classifier.double(), (32, 32)),
        random_images(2).double().requires_grad_(),
    )
    logits = [model(images) for model in (classifier, tuned)]
    torch.testing.assert_close(*logits)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), images)[0] for y in logits))
    return tuned


@pytest.mark.parametrize(
    "build",
    [
        torchvision.models.resnet18,
        lambda: timm.create_model("test_resnet"),
        lambda: timm.create_model("test_efficientnet"),
    ],
)
def test_folding_removes_batch_norm_and_keeps_logits_and_gradients(build):
    tuned = tuned_and_checked(build())
    assert not any(isinstance(module, nn.BatchNorm2d) for module in tuned.modules())


@pytest.mark.parametrize("how", ["output used twice", "module used twice", "untraceable", "hooked"])
def test_what_cannot_be_folded_is_left(how):
    assert isinstance(tuned_and_checked(Awkward(how)).network.norm, nn.BatchNorm2d)
