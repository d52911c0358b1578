import copy
import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from torch import nn

from spillover import Classifier, InputError, defend
from spillover.models.identity import Identity
from tests.probes import Variant


def identity(network):
    return Identity.of(Classifier(network, size=(32, 32)))


@pytest.mark.parametrize("change", [{"shift": 0.5}, {"squashed": True}, {"bits": 31}])
def test_equal_parameters_do_not_make_one_model(change):
    first, second = identity(Variant()), identity(Variant(**change))
    assert first.fingerprint == second.fingerprint
    assert not first.is_unchanged(second)
    assert not first.shares_a_function_with(second)


def test_code_that_changes_outside_the_model_shows_in_the_probes(monkeypatch):
    before = identity(Variant())
    monkeypatch.setattr(Variant, "forward", lambda self, x: nn.Sequential.forward(self, 1 - x))
    assert identity(Variant()).contents == before.contents
    assert not identity(Variant()).is_unchanged(before)


def test_a_model_is_known_again_through_json_and_in_half_precision(surrogate):
    own = Identity.of(surrogate)
    assert Identity.from_json(json.loads(json.dumps(asdict(own)))).is_unchanged(own)
    half = Identity.of(surrogate.with_network(copy.deepcopy(surrogate.network).half()))
    assert half.shares_a_function_with(own)
    assert not half.is_unchanged(own)
    assert not Identity.of(defend(surrogate, "jpeg")).shares_a_function_with(own)


class Finished(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.network, self.finish = Variant(), finish

    def forward(self, images):
        return self.finish(self.network(images))


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda logits: logits + float(np.random.default_rng().normal()) * logits**2, "random"),
        (lambda logits: logits - logits.mean(0), "rest of the batch"),
    ],
)
def test_a_model_whose_answers_cannot_be_repeated_is_refused(finish, message):
    with pytest.raises(InputError, match=message):
        identity(Finished(finish))


def test_probing_leaves_the_global_generator_as_it_was():
    network = Finished(lambda logits: logits + torch.randn_like(logits))
    state = torch.get_rng_state()
    assert identity(network).is_random
    assert torch.equal(torch.get_rng_state(), state)
