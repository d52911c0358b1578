"""`fit` with the same `--output` starts, continues or says that it has finished."""

import errno
import json
import shutil
from pathlib import Path

import pytest
import torch

from spillover.flow import Recipe
from spillover.trained import TrainedWeights
from tests.commands import probe, refusal, run, run_in_new_process, status
from tests.stand_ins import save_image

LAST = "checkpoints/last.ckpt"


@pytest.fixture
def command(flow_flags):
    return [
        "fit",
        *flow_flags,
        "--model.victims",
        "[]",
        "--trainer.max_steps",
        "6",
        "--output",
        "out",
    ]


def adapter(folder="out"):
    return TrainedWeights.read(f"{folder}/adapter.safetensors", Recipe)


@pytest.mark.parametrize(("name", "code"), [("SIGTERM", 143), ("SIGINT", 130)])
def test_a_signal_saves_and_the_same_command_goes_on(command, capsys, name, code):
    assert status(*command, *probe("SignalAt", batch=1, name=name)) == code
    assert "repeat the command" in capsys.readouterr().err
    assert adapter().updates == 4
    run(*command)
    run(*command, "--output", "unbroken")
    torch.testing.assert_close(adapter().weights, adapter("unbroken").weights, rtol=0, atol=0)
    run(*command)
    assert capsys.readouterr().out.endswith("already holds this run, finished.\n")


@pytest.mark.parametrize(("rank", "group"), [(1, False), (0, True)])
def test_two_processes_and_their_workers_stop_together(command, rank, group):
    signalled = probe("SignalAt", batch=1, rank=rank, group=group)
    several = ("--trainer.devices", "2", "--data.num_workers", "1")
    stopped = run_in_new_process(*command, *several, *signalled, returncode=143)
    assert "Traceback" not in stopped.stderr
    assert adapter().updates == 4


def test_a_full_disk_before_the_first_checkpoint_leaves_a_folder_that_continues(
    command, monkeypatch
):
    def fill_up(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr("lightning.Trainer.save_checkpoint", fill_up)
        assert "disk is full" in refusal(*command)
    run(*command)
    assert torch.load(f"out/{LAST}")["global_step"] == 6


def test_a_missing_adapter_is_written_again(command):
    run(*command)
    before = adapter().weights
    Path("out/adapter.safetensors").unlink()
    run(*command)
    torch.testing.assert_close(adapter().weights, before, rtol=0, atol=0)


def test_a_new_rate_applies_and_other_changes_are_refused(command, dataset):
    command += ["--data.root", shutil.copytree(dataset, "data")]
    run(*command, "--trainer.max_steps", "2")
    assert "other optimiser settings" in refusal(
        *command, "--trainer.max_steps", "2", "--model.learning_rate", "0.5"
    )
    run(*command, "--model.learning_rate", "0.5", "--data.root", shutil.move("data", "moved"))
    (optimizer,) = torch.load(f"out/{LAST}")["optimizer_states"]
    assert optimizer["param_groups"][0]["lr"] == 0.5

    command += ["--data.root", "moved", "--trainer.max_steps", "8"]
    elsewhere = ("--output", "other", "--ckpt_path", f"out/{LAST}")
    assert "more than the 2 asked for" in refusal(*command, "--trainer.max_steps", "2")
    assert "differs in: seed" in refusal(*command, "--seed_everything", "1")
    assert "differs in: seed" in refusal(*command, "--seed_everything", "1", *elsewhere)
    assert "differs in: batch size" in refusal(*command, "--data.batch_size", "3")
    save_image(Path("moved/images/5.png"), seed=99)
    assert "differs in: images" in refusal(*command)
    assert json.loads(Path("out/.signature.json").read_text())["format"] == 2
