import torch
from torch import nn

from spillover import Classifier
from spillover.models import speedups
from spillover.models.speedups import for_gradients
from tests.stand_ins import random_images


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = (
            nn.Conv2d(3, 4, 5, 4),
            nn.BatchNorm2d(4),
            nn.Linear(196, 3),
        )

    def forward(self, images):
        return self.head(self.norm(self.conv(images)).view(-1, 196))


def test_a_speedup_that_breaks_the_network_steps_aside_and_the_others_stay():
    model, images = Classifier(Viewing()), random_images(2)
    tuned = for_gradients(model, (32, 32))
    torch.testing.assert_close(tuned(images), model(images))
    assert isinstance(tuned.network.norm, nn.Identity)


def test_a_speedup_that_changes_the_logits_steps_aside(surrogate, monkeypatch):
    monkeypatch.setattr(speedups, "SPEEDUPS", [lambda network: network.fc.bias.data.normal_()])
    assert torch.equal(for_gradients(surrogate)(random_images(2)), surrogate(random_images(2)))
