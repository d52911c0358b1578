import pytest
import torch
import torchattack

from spillover import InputError, MuMoDIG
from spillover.draws import Draws
from tests.stand_ins import random_images


def test_mumodig_takes_70_gradients_an_image(surrogate):
    attack, rows = MuMoDIG(surrogate), []
    attack.surrogate.register_forward_hook(
        lambda module, inputs, logits: rows.append(len(logits) * logits.requires_grad)
    )
    attack(random_images(2), torch.arange(2))
    assert sum(rows) == 2 * 70


def test_without_views_mumodig_is_torchattacks(surrogate, monkeypatch):
    """Given the same LBQ cuts. With views the two differ: torchattack transforms only baselines."""
    image, label = random_images(1), torch.tensor([3])
    peer = torchattack.MuMoDIG(surrogate, device=torch.device("cpu"), eps=16 / 255, n_trans=0)
    torch.manual_seed(0)
    theirs = peer(image, label)
    attack = MuMoDIG(surrogate, transformations=0, bf16=False)
    monkeypatch.setattr(Draws, "uniform", lambda self, *shape: torch.rand(1, *shape))
    torch.manual_seed(0)
    ours = attack(image, label)
    assert ((ours * 255).round() == (theirs * 255).round()).float().mean() > 0.99


@pytest.mark.parametrize(
    "setting",
    [
        {"steps": 10**9},
        {"regions": 10**6},
        {"seed": -1},
        {"step_size": 2 / 255},
        {"smoothing": 10**6 + 1},
        {"steps": 0},
        {"points": 0},
        {"regions": 0},
        {"position": 0},
        {"step_size": -1},
    ],
)
def test_settings_that_cannot_attack_are_refused(surrogate, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        MuMoDIG(surrogate, **setting)


def test_a_million_views_are_refused(surrogate):
    with pytest.raises(InputError, match="views in a step must be from 0 to 10,000"):
        MuMoDIG(surrogate, transformations=10**6)
