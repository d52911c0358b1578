"""A table's finished work, filed under a hash of everything that it depends on."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from callbacks import Checkpoints
from datamodules.listing import Listing
from lightning_modules.commands.runs import SpilloverCLI
from spillover import manifest
from spillover.errors import require
from spillover.files import replacing

Flags = dict[str, Any]

# Settings that change no adversarial image and no weight.
_INCIDENTAL = ("surrogate", "victims", "defenses", "inputs", "gradient_checkpointing")
_TRAINING_LENGTH = ("max_steps", "max_epochs", "max_time", "limit_train_batches")


def words(stage: str, flags: Flags) -> list[str]:
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in flags.items()}
    return [stage, *(f"--{flag}={text}" for flag, text in texts.items())]


def launch(stage: str, flags: Flags) -> None:
    cli = SpilloverCLI(words(stage, flags))
    if cli.trainer.world_size == 1:
        cli.run()
    else:  # DDP starts its processes by repeating the command, which must not be the whole table.
        script = Path(__file__).parents[2] / "cli.py"
        finished = subprocess.run([sys.executable, script, *words(stage, flags)])
        require(finished.returncode == 0, f"The table's {stage} run failed.")


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def trained(self, flags: Flags, surrogate: str) -> Path:
        """The checkpoint of this training run, which is started or resumed if need be."""
        with self._claim("weights", "fit", flags, surrogate) as folder:
            checkpoint, done = folder / Checkpoints.LAST, folder / "finished"
            if not done.exists():
                resume = {"ckpt_path": str(checkpoint)} if checkpoint.exists() else {}
                if not resume:
                    shutil.rmtree(folder, ignore_errors=True)
                launch("fit", flags | resume | {"output": str(folder)})
                done.touch()
        return checkpoint

    @contextmanager
    def cells(self, flags: Flags, surrogate: str) -> Iterator["Cells"]:
        with self._claim("sets", "test", flags, surrogate) as folder:
            yield Cells(folder, flags)

    @contextmanager
    def _claim(self, kind: str, stage: str, flags: Flags, surrogate: str) -> Iterator[Path]:
        """Another table that needs the same folder waits for this one."""
        key = _digest([surrogate, _what_matters(SpilloverCLI(words(stage, flags)))])
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / kind / f".{key}.lock"):
            yield self.folder / kind / key


class Cells:
    """The scores of one adversarial set, by victim fingerprint, defence and input."""

    def __init__(self, folder: Path, flags: Flags) -> None:
        self.folder, self.flags = folder, flags
        self.path = folder / "cells.json"
        self.known: dict[str, Any] = (
            json.loads(self.path.read_bytes()) if self.path.exists() else {}
        )

    @staticmethod
    def key(fingerprint: str, defense: str | None, shown: str) -> str:
        return f"{fingerprint}|{defense}|{shown}"

    def score(self, victims: dict[str, Any], defenses: list[str], shown: str, save: bool) -> None:
        """Add the cells of `victims`, which are specifications by fingerprint."""
        scoring: Flags = {"model.victims": list(victims.values()), "model.defenses": defenses}
        if shown != "adversarial":  # Neither of these is saved, and one pass gives both.
            scoring["model.inputs"] = ["perturbation", "unclipped"]
        elif save:
            scoring["data.adversarial"] = str(self._images())
        self.folder.mkdir(exist_ok=True)
        output = tempfile.mkdtemp(prefix="scores-", dir=self.folder)
        launch("test", self.flags | scoring | {"output": output})
        report = json.loads(Path(output, "results.json").read_bytes())
        rows = [row for row in report["results"] if row["target"] is None]
        for i, row in enumerate(rows):  # The victims vary fastest.
            key = self.key(list(victims)[i % len(victims)], row["defense"], row["input"])
            self.known[key] = row | {"notes": report["notes"]}
        with replacing(self.path) as scratch:
            scratch.write_text(json.dumps(self.known, indent=1))

    def _images(self) -> Path:
        folder = self.folder / "adversarial"
        if not (folder / manifest.FILE_NAME).exists():  # It is written last.
            shutil.rmtree(folder, ignore_errors=True)
            launch("predict", self.flags | {"output": str(folder)})
        return folder


def _what_matters(cli: SpilloverCLI) -> list[Any]:
    settings, data, training = cli.settings, cli.datamodule, cli.subcommand == "fit"
    model = {k: v for k, v in settings["model"]["init_args"].items() if k not in _INCIDENTAL}
    if "attack" in model:
        model["attack"] = cli.model.spec.describe()
    files = [path for path in (model.pop("weights", None), settings["ckpt_path"]) if path]
    parts = [settings["model"]["class_path"], model, settings["seed_everything"]]
    parts += [settings["trainer"]["precision"], settings["data"]["size"]]
    parts += [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in files]
    listing = data.list_for(str(cli.subcommand))
    parts += [str(listing.folder.resolve()), listing.names, listing.labels, listing.targets]
    if training:
        parts += [data.batch_size * cli.trainer.world_size, data.val_limit]
        return parts + [settings["trainer"][limit] for limit in _TRAINING_LENGTH]
    return [*parts, _file_versions(listing)]


def _file_versions(listing: Listing) -> list[tuple[int, int]]:
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, listing.paths)]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
