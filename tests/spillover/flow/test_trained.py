import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from spillover import DualFlow, InputError
from spillover.flow import Recipe
from spillover.models.identity import Identity
from spillover.trained import TrainedWeights
from tests.stand_ins import random_images


@pytest.fixture
def flow(make_flow):
    return make_flow(trained=True, steps=2)


@pytest.fixture
def path(flow, tmp_path):
    path = tmp_path / "adapter.safetensors"
    TrainedWeights.of(flow.backbone, flow.recipe, Identity("name", "0")).write(path)
    return path


def test_a_loaded_flow_attacks_alike_with_no_classifier(flow, path):
    images, targets = random_images(2), torch.tensor([7, 1])
    assert torch.equal(DualFlow.load(path)(images, targets), flow(images, targets))


def test_the_base_model_is_known_by_its_weights(flow, path, stable_diffusion, stable_diffusion_2):
    moved = shutil.copytree(stable_diffusion, "moved")
    assert torch.equal(DualFlow.load(path, moved)(random_images(1), 1), flow(random_images(1), 1))
    with pytest.raises(InputError, match="another base model"):
        DualFlow.load(path, stable_diffusion_2)


def test_another_rank_is_refused(make_flow, path):
    with pytest.raises(InputError, match="another rank"):
        TrainedWeights.read(path, Recipe).load_into(make_flow(rank=4).backbone)


def test_format_1_stays_readable(tmp_path):
    recipe = {
        **{"targets": {"426": "barometer"}, "backbone": "sd", "rank": 4, "tau": 0.25, "steps": 6},
        **{"variant": "cascading-ode", "epsilon": 16, "resolution": 352, "text_encoder": None},
    }
    header = {"format": 1, "kind": "dual-flow", "recipe": recipe, "base_fingerprint": "ab"}
    header["surrogate"] = {"weights": "resnet152.tv_in1k", "fingerprint": "cd"}
    save_file({"w": torch.ones(1)}, tmp_path / "a.safetensors", {"spillover": json.dumps(header)})
    adapter = TrainedWeights.read(tmp_path / "a.safetensors", Recipe)
    assert (adapter.recipe.targets, adapter.recipe.rank) == ({426: "barometer"}, 4)
    assert (adapter.base_fingerprint, adapter.surrogate.fingerprint) == ("ab", "cd")


class RunsCode:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no checkpoint"),
        (lambda path: path.write_text("<html>Sign in</html>"), "not a PyTorch checkpoint"),
        (lambda path: torch.save({"state_dict": {}}, path), "not written by Spillover"),
        (lambda path: torch.save({"spillover": '{"format": 2}'}, path), "format 2"),
        (lambda path: torch.save({"spillover": RunsCode()}, path), "not a readable"),
    ],
)
def test_other_files_are_refused_and_not_run(tmp_path, write, message):
    write(tmp_path / "last.ckpt")
    with pytest.raises(InputError, match=message):
        TrainedWeights.read(tmp_path / "last.ckpt", Recipe)
    assert not Path("ran").exists()
