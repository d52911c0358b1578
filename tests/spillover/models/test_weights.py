import argparse
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from lightning.fabric.utilities import AttributeDict
from torch import nn

from spillover import InputError, load_classifier


def state(seed=0, **arguments):
    torch.manual_seed(seed)
    return timm.create_model("test_resnet", num_classes=7, **arguments).state_dict()


def prefixed(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


def load(saved, zipped=True, **more):
    torch.save(saved, "w.pth", _use_new_zipfile_serialization=zipped)
    return load_classifier({"architecture": "test_resnet", "weights": "w.pth"} | more)


class RunsCode:
    def __reduce__(self):
        return shutil.copy, ("w.pth", "ran")


SETTINGS = {
    "rate": np.float64(0.1),
    "history": np.arange(3),
    "arguments": argparse.Namespace(data=Path("x")),
    "hyper_parameters": AttributeDict(rate=0.1),
    "counts": defaultdict(int, a=1),
    "code": RunsCode(),
}
LAYOUTS = {
    "lightning": lambda: {
        "state_dict": prefixed("model.", state()) | {"loss.weight": torch.ones(7)}
    },
    "nested": lambda: {"epoch": 3, "checkpoint": {"model_state_dict": state()}},
    "wrapped twice": lambda: prefixed("_orig_mod.module.", state()),
    "with an average": lambda: {"model_ema": state(1), "model": state()},
    "second head": lambda: state() | {"aux_head.weight": torch.ones(7, 3)},
    "dropout in the head": lambda: {k.replace("fc.", "fc.1."): v for k, v in state().items()},
    "pruned": lambda: (
        {k.replace("fc.weight", "fc.weight_orig"): v for k, v in state().items()}
        | {"fc.weight_mask": torch.ones_like(state()["fc.weight"])}
    ),
    "with settings": lambda: {"state_dict": state(), **SETTINGS},
}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_load_as_training_scripts_save_them_and_run_nothing(layout, zipped):
    torch.testing.assert_close(load(LAYOUTS[layout](), zipped).network.state_dict(), state())
    assert not Path("ran").exists()


def test_two_networks_in_one_file_need_a_prefix():
    both = {"first": state(1), "second": state()}
    with pytest.raises(InputError, match=r"several such networks, under first\., second\."):
        load(both)
    torch.testing.assert_close(load(both, prefix="second").network.state_dict(), state())


def test_a_deeper_networks_weights_do_not_pass_for_a_shallower_ones():
    with pytest.raises(InputError, match=r"does not fit the network at layer3\.1"):
        load(state(layers=(1, 1, 2, 1)))


def test_one_input_channel_follows_the_weights():
    assert load(state(in_chans=1), size=32).class_count() == 7


def test_inceptions_auxiliary_head_is_left_out():
    with torch.device("meta"):
        shapes = timm.create_model("inception_v3", aux_logits=True, num_classes=3).state_dict()
    torch.save({key: torch.ones(()).expand(value.shape) for key, value in shapes.items()}, "w.pth")
    assert (
        load_classifier({"architecture": "inception_v3", "weights": "w.pth"}).network.num_classes
        == 3
    )


def test_a_torchvision_architecture():
    network = torchvision.models.shufflenet_v2_x0_5()
    network.fc = nn.Linear(1024, 3)
    torch.save(network.state_dict(), "w.pth")
    model = load_classifier({"architecture": "torchvision:shufflenet_v2_x0_5", "weights": "w.pth"})
    assert (model.class_count(), model.size, round(model.mean[0].item(), 3)) == (
        3,
        (224, 224),
        0.485,
    )


def test_a_web_page_is_refused_without_advice_to_run_it():
    Path("w.pth").write_text("<!DOCTYPE html><html>Try again later</html>")
    with pytest.raises(InputError, match="web page") as refused:
        load_classifier({"architecture": "resnet18", "weights": "w.pth"})
    assert "weights_only" not in str(refused.value)
