"""Finished batches on disk, from which an interrupted run continues."""

import json
import shutil
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from spillover.evaluation.records import Rows
from spillover.files import replacing
from spillover.runs.format1 import complete_columns

Kind = TypeVar("Kind", bound=Rows)


class Journal:
    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / "progress"

    def keep(self, rows: Rows) -> None:
        images = rows.image.tolist()
        columns = {
            name: column.clone(memory_format=torch.contiguous_format)
            for name, column in rows.columns().items()
        }
        text = {"foreign": json.dumps(rows.foreign), "pictures": json.dumps(rows.pictures)}
        with replacing(
            self.folder / f"{images[0]}-{images[-1]}-{len(images)}.safetensors"
        ) as scratch:
            scratch.write_bytes(save(columns, text))

    def read(self, kind: type[Kind]) -> list[Kind]:
        """A damaged file is passed over, so that its batch is done again."""
        batches = []
        for path in sorted(self.folder.glob("*.safetensors")):
            try:
                with safe_open(path, "pt") as file:
                    columns = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                    text = {
                        name: json.loads(value) for name, value in (file.metadata() or {}).items()
                    }
            except (SafetensorError, ValueError):
                continue
            by_number = {name: {int(k): v for k, v in one.items()} for name, one in text.items()}
            batches.append(kind(**(columns if text else complete_columns(columns)), **by_number))  # type: ignore[arg-type]
        return batches

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
