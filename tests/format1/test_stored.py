"""What users stored in format 1 opens, continues, or is refused because its attack has changed."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch

from spillover import DualFlow, Generator
from spillover.commands import runs
from tests.commands import refusal, report, run, table
from tests.stand_ins import random_images, read_levels


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@pytest.fixture(autouse=True)
def stored(scratch_directory):
    with tarfile.open(Path(__file__).with_name("stored.tar.xz")) as archive:
        archive.extractall(filter="data")
    # Format 1 knew images by their place and their times, which unpacking has changed.
    paths = sorted(Path("data/images").iterdir())
    here = {
        "images": digest([str(Path("data/images").resolve()), [path.name for path in paths], None]),
        "image files": digest([(path.stat().st_size, path.stat().st_mtime_ns) for path in paths]),
    }
    for signature in Path().glob("*/.signature.json"):
        signature.write_text(json.dumps(json.loads(signature.read_text()) | here))
    return here


def again(command, folder, *more):
    """Its random victim is no better than chance."""
    run(command, "--config", f"{folder}/config.yaml", "--model.allow_chance", "true", *more)


def test_mumodig_writes_the_same_pixels():
    again("predict", "predict", "--output", "new")
    ours, theirs = (
        torch.tensor(read_levels(f"{folder}/images/0.png")) for folder in ("new", "predict")
    )
    assert (ours == theirs).float().mean() > 0.99  # Another CPU may round differently.


@pytest.mark.parametrize("command", ["test", "predict"])
def test_a_finished_run_is_recognised_and_another_is_refused(command, capsys):
    again(command, command, "--output", command)
    assert "already holds this run" in capsys.readouterr().out
    other = ("--config", f"{command}/config.yaml", "--model.epsilon", "8", "--output", command)
    assert "differs in: model settings" in refusal(command, *other)


def test_a_killed_run_continues_and_compares_with_a_finished_one():
    again("test", "test", "--output", "killed")
    assert [row["asr"] for row in report("killed")["results"]] == [
        row["asr"] for row in report("test")["results"]
    ]
    assert report("killed")["gradients"] == 14  # From the one batch that was left.
    run("compare", "test", "killed", "--output", "both")
    assert {row["gain"] for row in table("both/comparison.csv")} == {"", "0.0"}


def test_a_run_whose_attack_has_changed_is_refused():
    Path("fast/attack.json").unlink()
    assert "model settings" in refusal(
        "predict", "--config", "fast/config.yaml", "--output", "fast"
    )


def test_an_adversarial_set_is_scored():
    again("test", "test", "--data.adversarial", "predict", "--output", "out")
    for ours, theirs in zip(report("out")["results"], report("test")["results"], strict=True):
        assert theirs.items() <= ours.items()


def test_a_training_run_is_finished_trains_on_and_is_scored(capsys):
    again("fit", "flow", "--output", "flow")
    assert "already holds this run" in capsys.readouterr().out
    assert "seed" in refusal(
        "fit", "--config", "flow/config.yaml", "--seed_everything", "1", "--output", "flow"
    )
    assert DualFlow.load("flow/adapter.safetensors")(random_images(1), 1).shape == (1, 3, 32, 32)
    again("test", "flow", "--ckpt_path", "flow/checkpoints/last.ckpt", "--output", "out")
    assert [row["white_box"] for row in report("out")["results"]] == [True] * 3 + [False] * 3
    resuming = ("--ckpt_path", "flow/checkpoints/last.ckpt", "--trainer.max_steps", "4")
    again("fit", "flow", *resuming, "--output", "flow")
    assert torch.load("flow/checkpoints/last.ckpt")["global_step"] == 4


def test_a_tables_trained_weights_are_used(stored, monkeypatch):
    (folder,) = Path("tables/weights").glob("[!.]*")
    assert Generator.load(folder / "checkpoints/last.ckpt").recipe.targets.keys() == {1, 2}
    parts = json.loads(Path(__file__).with_name("table-key.json").read_text())
    shutil.move(
        folder,
        folder.with_name(digest([parts["surrogate"], parts["run"] | {"images": stored["images"]}])),
    )
    before = table("tables/table.csv")
    monkeypatch.setattr(runs.Fit, "loop", lambda _: pytest.fail("It trained again."))
    run("table", "--config", "table.yaml", "--model.allow_chance", "true")
    assert [row["asr"] for row in table("tables/table.csv")] == [row["asr"] for row in before]
