"""A table's finished work, filed under a hash of everything that it depends on."""

import json
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from callbacks import Checkpoints, results
from spillover.commands.runs import SpilloverCLI
from spillover.commands.signature import digest
from spillover.errors import require
from spillover.evaluation.panel import Predictions
from spillover.files import replacing
from spillover.runs import manifest

Flags = dict[str, Any]


def words(stage: str, flags: Flags) -> list[str]:
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in flags.items()}
    return [stage, *(f"--{flag}={text}" for flag, text in texts.items())]


def launch(stage: str, flags: Flags, clean_predictions: Predictions | None = None) -> None:
    cli = SpilloverCLI(words(stage, flags))
    cli.model.panel.clean_predictions = clean_predictions
    if cli.trainer.world_size == 1:
        cli.run()
    else:  # DDP starts its processes by repeating the command, which must not be the whole table.
        script = Path(__file__).parents[2] / "cli.py"
        finished = subprocess.run([sys.executable, script, *words(stage, flags)])
        require(finished.returncode == 0, f"The table's {stage} run failed.")


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.clean_predictions: dict[str, Predictions] = defaultdict(dict)
        """For each list of victims and defences."""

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
            yield Cells(folder, flags, self.clean_predictions)

    @contextmanager
    def _claim(self, kind: str, stage: str, flags: Flags, surrogate: str) -> Iterator[Path]:
        """Another table that needs the same folder waits for this one."""
        key = digest([surrogate, SpilloverCLI(words(stage, flags)).generation_parts()])
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / kind / f".{key}.lock"):
            yield self.folder / kind / key


class Cells:
    """The scores of one adversarial set, by victim fingerprint, defence and input."""

    def __init__(self, folder: Path, flags: Flags, clean: dict[str, Predictions]) -> None:
        self.folder, self.flags, self.clean = folder, flags, clean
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
        output = str(self.folder / f"scores-{digest([list(victims), scoring])}")
        clean = self.clean[digest([list(victims), defenses])]
        launch("test", self.flags | scoring | {"output": output}, clean)
        report = json.loads(Path(output, results.FILE_NAME).read_bytes())
        rows = [row for row in report["results"] if row["target"] is None]
        for i, row in enumerate(rows):  # The victims vary fastest.
            key = self.key(list(victims)[i % len(victims)], row["defense"], row["input"])
            self.known[key] = row | {"notes": report["notes"]}
        with replacing(self.path) as scratch:
            scratch.write_text(json.dumps(self.known, indent=1))

    def _images(self) -> Path:
        folder = self.folder / "adversarial"
        if not (folder / manifest.FILE_NAME).exists():  # It is written last.
            launch("predict", self.flags | {"output": str(folder)})
        return folder
