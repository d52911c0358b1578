"""What `predict` writes: PNG files, `labels.csv` and `attack.json`."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from callbacks.run_folder import write_csv
from datamodules import Batch
from spillover.evaluation.metrics import NO_CLASS
from spillover.files import replacing
from spillover.runs.manifest import Manifest

_LONGEST_STEM = 180  # bytes, leaving room for suffixes within a file system's 255


class ImageWriter(Callback):
    def on_predict_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.folder = pl_module.journal.folder.parent
        goals = pl_module.origin.targets
        several = isinstance(goals, list) and len(goals) > 1
        endings = [f"-to-{target}.png" for target in goals] if several else [".png"]
        self.stems = unique_stems(pl_module.data.evaluation.names)
        self.files = [[stem + ending for ending in endings] for stem in self.stems]
        # Each image's label and targets. Every process fills in its own share.
        self.classes = torch.full((len(self.stems), 1 + len(endings)), NO_CLASS)
        pl_module.writers.append(partial(self._write, pl_module))

    def _write(self, module: Any, batch: Batch, goal: int, examples: Any) -> None:
        own = module.owns(batch.image)
        made = zip(batch.image[own].tolist(), examples.adversarial[own].cpu(), strict=True)
        files = {self.folder / "images" / self.files[i][goal]: levels for i, levels in made}
        if goal == 0:
            resized = own & batch.resized
            clean = zip(batch.image[resized].tolist(), batch.clean[resized].cpu(), strict=True)
            files |= {self.folder / "clean" / f"{self.stems[i]}.png": levels for i, levels in clean}
        with ThreadPoolExecutor() as pool:  # One thread encodes more slowly than a GPU attacks.
            list(pool.map(write_png, files, files.values()))

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        classes = torch.cat([outputs["label"][:, None], outputs["target"]], 1)
        self.classes[outputs["image"].cpu()] = classes.cpu()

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
        pl_module.journal.discard()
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
