"""What `predict` writes: PNG files, `labels.csv` and `attack.json`."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from callbacks.run_folder import run_folder, write_csv
from datamodules import Batch
from spillover.files import replacing
from spillover.manifest import Manifest
from spillover.metrics import NO_CLASS

_LONGEST_STEM = 180  # bytes, leaving room for suffixes within a file system's 255


class ImageWriter(Callback):
    def on_predict_start(self, trainer: Trainer, pl_module: Any) -> None:
        # Left to choose a new folder, each process would choose another.
        self.folder = trainer.strategy.broadcast(run_folder(trainer))
        goals = pl_module.origin.targets
        several = isinstance(goals, list) and len(goals) > 1
        endings = [f"-to-{target}.png" for target in goals] if several else [".png"]
        self.stems = unique_stems(pl_module.data.evaluation.names)
        self.files = [[stem + ending for ending in endings] for stem in self.stems]
        # Each image's label and targets. Every process fills in its own share.
        self.classes = torch.full((len(self.stems), 1 + len(endings)), NO_CLASS)

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: Any,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        classes = torch.cat([outputs.label[:, None], outputs.target], 1)
        self.classes[batch.image.cpu()] = classes.cpu()
        for row, image in enumerate(batch.image.tolist()):
            if image % trainer.world_size != trainer.global_rank:
                continue  # Padding; another process has this image.
            for name, levels in zip(self.files[image], outputs.adversarial[row], strict=True):
                write_png(self.folder / "images" / name, levels)
            if batch.resized[row]:
                write_png(self.folder / "clean" / f"{self.stems[image]}.png", batch.clean[row])

    def on_predict_end(self, trainer: Trainer, pl_module: Any) -> None:
        classes = trainer.strategy.reduce(self.classes.to(pl_module.device), reduce_op="max")
        if not trainer.is_global_zero:
            return
        folder, data, origin = self.folder, pl_module.data, pl_module.origin
        done = {i: row for i, row in enumerate(classes.tolist()) if row[0] != NO_CLASS}
        header = ["filename", "label", "targeted_label"][: 2 if origin.targets is None else 3]
        rows = [
            [name, label, target][: len(header)]
            for image, (label, *targets) in done.items()
            for name, target in zip(self.files[image], targets, strict=True)
        ]
        write_csv(folder / "labels.csv", header, rows)
        files = {data.evaluation.names[image]: self.files[image] for image in done}
        Manifest(origin, data.describe(), files).write(folder)
        print(f"\nWrote {len(rows)} images to {folder / 'images'}.", *data.notes(), sep="\n")


def write_png(path: Path, levels: Tensor) -> None:
    with replacing(path) as scratch:
        # Perturbed images barely compress, so harder effort only costs time.
        to_pil_image(levels.cpu()).save(scratch, "PNG", compress_level=1)


def unique_stems(names: Sequence[str]) -> list[str]:
    """Flat, plain file stems that differ even where the file system ignores case."""
    stems, taken = [], set()
    for name in names:
        # No path, hidden file or spreadsheet formula survives this.
        plain = re.sub(r"^[-.]|[^\w.-]", "_", Path(name).stem)
        plain = plain.encode()[:_LONGEST_STEM].decode(errors="ignore")
        candidates = (f"{plain}~{number}" if number > 1 else plain for number in count(1))
        stem = next(candidate for candidate in candidates if candidate.casefold() not in taken)
        taken.add(stem.casefold())
        stems.append(stem)
    return stems
