"""Runs that are interrupted, repeated, or pointed at another run's folder."""

import errno
import json
import shutil
import signal
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from spillover import Attack
from spillover.runs import images
from tests.commands import probe, refusal, report, run, run_in_new_process, status
from tests.stand_ins import save_image

TIMES = dict.fromkeys(("seconds", "attack_seconds"), 0)


@pytest.fixture
def settings(flags):
    return [*flags, "--model.attack.steps", "2", "--data.batch_size", "1", "--data.size", "24"]


@pytest.fixture
def attacked(monkeypatch):
    """The size of each batch that this process attacks."""
    sizes, attack = [], Attack.__call__

    def counting(self, images, *rest, **more):
        sizes.append(len(images))
        return attack(self, images, *rest, **more)

    monkeypatch.setattr(Attack, "__call__", counting)
    return sizes


def contents(folder):
    """Every file but those that record times or the command."""
    varying = (
        "events.out",
        "results.json",
        "config.yaml",
        "report.html",
        "attack.json",
        "hparams",
        ".lock",
    )
    files = [p for p in Path(folder).rglob("*") if p.is_file() and not p.name.startswith(varying)]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("stage", ["predict", "test"])
def test_a_killed_run_continues_to_the_same_files(settings, attacked, stage):
    kill = [{"class_path": "tests.probes.KillAtBatch", "init_args": {"batch": 9}}]
    killed = (*settings, "--trainer.callbacks", json.dumps(kill), "--output", "out")
    run_in_new_process(stage, *killed, returncode=-signal.SIGKILL)
    Path("out/.half.png.1.partial").touch()
    Path("out/progress/3-3-1.safetensors").write_bytes(b"cut")
    run(stage, *settings, "--output", "out")
    assert len(attacked) == 2
    run(stage, *settings, "--output", "unbroken")
    assert contents("out") == contents("unbroken")
    if stage == "test":
        assert report("out") | TIMES == report("unbroken") | TIMES
        assert Path("out/report.html").read_text() == Path("unbroken/report.html").read_text()


def test_a_full_disk_is_named_and_the_run_continues_with_more_processes(settings, monkeypatch):
    def fill_up(path, levels, write=images.write_png):
        if path.name == "6.png":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, levels)

    run("predict", *settings, "--output", "unbroken")
    monkeypatch.setattr(images, "write_png", fill_up)
    assert "disk is full" in refusal("predict", *settings, "--output", "out")
    assert len(list(Path("out/images").iterdir())) == 6
    run_in_new_process("predict", *settings, "--trainer.devices", "2", "--output", "out")
    assert contents("out") == contents("unbroken")


def test_a_finished_run_is_not_repeated_and_another_is_refused(
    settings, dataset, surrogate_name, attacked
):
    settings += ["--data.root", shutil.copytree(dataset, "data"), "--output", "out"]
    run("test", *settings)
    before = contents("out"), report("out")
    moved = shutil.copytree("data", "moved", copy_function=shutil.copy)
    run("test", *settings, "--data.batch_size", "4", "--data.root", moved)
    assert len(attacked) == 10
    for part, change in {
        "model settings": ("--model.epsilon", "8"),
        "seed": ("--seed_everything", "1"),
        "victims": ("--model.victims", [surrogate_name]),
        "defenses": ("--model.defenses", "[jpeg]"),
        "images": ("--data.limit", "3"),
    }.items():
        assert f"differs in: {part}" in refusal("test", *settings, *change)
    assert "command" in refusal("predict", *settings)
    save_image(Path("data/images/3.png"), seed=5)
    assert "differs in: images" in refusal("test", *settings)
    assert (contents("out"), report("out")) == before


def test_other_buffers_or_weights_behind_the_same_settings_are_another_run(settings):
    def repeat(attempt, shift, gain):
        torch.save(torch.tensor(gain), "gain.pt")
        victim = {"class_path": "tests.probes.Variant", "init_args": {"shift": shift}, "size": 32}
        defense = {"class_path": "tests.probes.Gain", "init_args": {"weights": "gain.pt"}}
        models = (
            "--model.victims",
            json.dumps([victim]),
            "--model.defenses",
            json.dumps([defense]),
        )
        return attempt("test", *settings, *models, "--data.limit", "1", "--output", "out")

    repeat(run, 0.0, 1.0)
    assert "differs in: victims" in repeat(refusal, 0.1, 1.0)
    assert "differs in: defenses" in repeat(refusal, 0.0, 0.9)


def test_editing_ones_own_attack_makes_another_run_but_a_comment_does_not(settings, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("mine.py").write_text(
        "from helper import DECAY\nimport helper\nfrom spillover import MuMoDIG\n"
        "class Mine(MuMoDIG):\n    def __init__(self, model, steps: int = 1, **loop):\n"
        "        super().__init__(model, steps=steps, **loop)\n        self.decay = DECAY\n"
    )
    command = (
        "test",
        *settings,
        "--model.attack",
        "mine.Mine",
        "--data.limit",
        "1",
        "--output",
        "out",
    )
    for source in ("DECAY = 1", "DECAY = 1  # As published."):
        Path("helper.py").write_text(source)
        run(*command)
    Path("helper.py").write_text("DECAY = 0.5")
    assert "differs in: model settings" in refusal(*command)


@pytest.mark.parametrize("stage", ["test", "predict"])
@pytest.mark.parametrize("trial", ["--trainer.limit_{}_batches=1", "--trainer.fast_dev_run=true"])
def test_a_trial_is_not_the_run(settings, attacked, stage, trial):
    run(stage, *settings, trial.format(stage), "--output", "out")
    if stage == "test":
        assert "trial, on 1 of the 10" in " ".join(report("out")["notes"])
    run(stage, *settings, "--output", "out")
    assert len(attacked) == 1 + 10


@pytest.mark.parametrize(
    ("stage", "name", "code"), [("test", "SIGTERM", 143), ("predict", "SIGINT", 130)]
)
def test_a_signal_keeps_its_batch_and_says_how_to_go_on(
    settings, attacked, capsys, stage, name, code
):
    assert status(stage, *settings, *probe("SignalAt", batch=3, name=name)) == code
    (folder,) = Path("runs").iterdir()
    assert f"repeat the command with --output {folder}" in capsys.readouterr().err
    assert not {"results.json", "attack.json"} & {path.name for path in folder.iterdir()}
    run(stage, *settings, "--output", folder)
    assert len(attacked) == 10


@pytest.mark.parametrize("name", ["results.json", "records.csv"])
def test_results_that_are_cut_short_are_made_again(settings, name):
    run("test", *settings, "--data.limit", "2", "--output", "out")
    before = contents("out")
    Path("out", name).write_bytes(Path("out", name).read_bytes()[:150])
    run("test", *settings, "--data.limit", "2", "--output", "out")
    assert (contents("out"), report("out")["data"]["n"]) == (before, 2)
    Path("out/.signature.json").write_text('{"form')
    assert "is damaged" in refusal("test", *settings, "--data.limit", "2", "--output", "out")


def test_a_second_command_on_one_folder_is_refused(settings):
    Path("out").mkdir()
    with FileLock("out/.lock"):
        assert "Another command is running" in refusal("test", *settings, "--output", "out")
