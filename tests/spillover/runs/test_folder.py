"""Runs that are interrupted, repeated, or pointed at another run's folder."""

import errno
import json
import shutil
import signal
from pathlib import Path

import pytest

from callbacks import images
from lightning_modules import MuMoDIGAttackModule
from spillover.commands.runs import SpilloverCLI
from tests.commands import refusal, report, run, run_in_new_process
from tests.stand_ins import save_image


@pytest.fixture
def settings(flags):
    return [*flags, "--model.attack.steps", "2", "--data.batch_size", "1", "--data.size", "24"]


@pytest.fixture
def attacked(monkeypatch):
    """The size of each batch that this process attacks."""
    sizes, generate = [], MuMoDIGAttackModule.generate

    def counting(self, clean, *rest):
        sizes.append(len(clean))
        return generate(self, clean, *rest)

    monkeypatch.setattr(MuMoDIGAttackModule, "generate", counting)
    return sizes


def contents(folder):
    """Every file but those that record times or the command."""
    varying = ("events.out", "results.json", "config.yaml", "report.html")
    files = [p for p in Path(folder).rglob("*") if p.is_file() and not p.name.startswith(varying)]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize(("stage", "redone"), [("predict", 1), ("test", 8 + 1)])
def test_a_killed_run_continues_to_the_same_files(settings, attacked, stage, redone):
    """`test` attacks its first eight images again, for the pictures."""
    kill = [{"class_path": "tests.probes.KillAtBatch", "init_args": {"batch": 9}}]
    killed = (*settings, "--trainer.callbacks", json.dumps(kill), "--output", "out")
    run_in_new_process(stage, *killed, returncode=-signal.SIGKILL)
    Path("out/.half.png.1.partial").touch()
    run(stage, *settings, "--output", "out")
    assert len(attacked) == redone
    run(stage, *settings, "--output", "unbroken")
    assert contents("out") == contents("unbroken")
    if stage == "test":
        assert report("out") | {"seconds": 0} == report("unbroken") | {"seconds": 0}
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
    run("test", *settings, "--data.batch_size", "4")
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
    assert "differs in: image files" in refusal("test", *settings)
    assert (contents("out"), report("out")) == before


@pytest.mark.parametrize(
    ("flow", "stored"), [(False, "039fefc06973736d"), (True, "df8d160eb507f59b")]
)
def test_a_stored_runs_settings_keep_their_digest(dataset, flow, stored):
    """A new setting must not make finished runs and a table's trained weights unrecognisable."""
    cli = SpilloverCLI(["test", *["--config=dualflow.yaml"] * flow, f"--data.root={dataset}"])
    assert cli.generation_parts()["model settings"] == stored
