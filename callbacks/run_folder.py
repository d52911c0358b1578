"""The run folder, its `config.yaml`, and its CSV files."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml
from lightning import Callback, LightningModule, Trainer

from spillover.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class RunFolder(Callback):
    """Saves the resolved settings."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.is_global_zero:
            with replacing(run_folder(trainer) / "config.yaml") as scratch:
                scratch.write_text(yaml.safe_dump(self.settings, sort_keys=False))


def run_folder(trainer: Trainer) -> Path:
    return Path(trainer.default_root_dir)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        for row in rows:
            writer.writerow(
                f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
                for cell in row
            )
