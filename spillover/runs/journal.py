"""Finished batches on disk, from which an interrupted run continues."""

import shutil
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from spillover.files import replacing

Columns = dict[str, Tensor]
"""Tensors with a row for each image; `image` holds their places in the data set."""


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        batches = [load(path.read_bytes()) for path in sorted(folder.glob("*.safetensors"))]
        self._columns = (
            {name: torch.cat([b[name] for b in batches]) for name in batches[0]} if batches else {}
        )
        images = self._columns["image"].tolist() if batches else []
        self._rows = {image: row for row, image in enumerate(images)}

    def find(self, images: Tensor) -> Columns | None:
        """What an earlier run kept for these images, if it finished them all."""
        rows = [self._rows.get(image, -1) for image in images.tolist()]
        if -1 in rows:
            return None
        return {name: column[rows].to(images.device) for name, column in self._columns.items()}

    def keep(self, columns: Columns) -> None:
        images = columns["image"].tolist()
        copies = {name: column.cpu().contiguous().clone() for name, column in columns.items()}
        with replacing(
            self.folder / f"{images[0]}-{images[-1]}-{len(images)}.safetensors"
        ) as scratch:
            scratch.write_bytes(save(copies))

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
