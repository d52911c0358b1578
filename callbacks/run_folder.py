"""The run folder: claiming it, its `config.yaml`, and its CSV files."""

import csv
import json
import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from lightning import Callback, Trainer

from spillover.errors import first_few, require
from spillover.files import replacing
from spillover.runs.journal import Journal

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SIGNATURE = ".signature.json"
# What a run that was killed as it started may have left.
_LITTER = ("events.out.tfevents.*", "hparams.yaml", ".*.partial", ".DS_Store")


class RunFolder(Callback):
    """Saves the settings and, in `test` and `predict`, opens the journal of finished batches."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.signature: dict[str, str] | None = None

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        folder = run_folder(trainer)
        if trainer.is_global_zero:
            if self.signature:
                with replacing(folder / SIGNATURE) as scratch:
                    scratch.write_text(json.dumps(self.signature))
            with replacing(folder / "config.yaml") as scratch:
                scratch.write_text(yaml.safe_dump(self.settings, sort_keys=False))
            for litter in folder.rglob(".*.partial"):
                litter.unlink(missing_ok=True)
        if self.signature:
            # Left to choose a new folder, each process would choose another.
            pl_module.journal = Journal(trainer.strategy.broadcast(folder) / "progress")


def new_folder(output: str | None, command: str, hint: str = "") -> Path:
    """`output`, which must hold nothing, or else a new name under `runs/`."""
    if output is None:
        return Path("runs", f"{datetime.now():%Y-%m-%d-%H%M%S}-{command}-{os.getpid()}")
    folder = Path(output).expanduser()
    require(
        not folder.exists()
        or (folder.is_dir() and all(any(map(path.match, _LITTER)) for path in folder.iterdir())),
        f"{folder} is not an empty folder. Choose another --output.{hint}",
    )
    return folder


def require_same_run(folder: Path, signature: dict[str, str]) -> None:
    if (folder / SIGNATURE).exists():
        earlier = json.loads((folder / SIGNATURE).read_bytes())
        differing = [part for part in signature if earlier.get(part) != signature[part]]
        require(
            not differing,
            f"{folder} holds a run that differs in: {first_few(differing)}. Use another --output.",
        )


def run_folder(trainer: Trainer) -> Path:
    return Path(trainer.default_root_dir)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(as_cell, row) for row in rows)


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
