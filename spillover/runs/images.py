"""What `predict` writes: PNG files, `labels.csv` and `attack.json`."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from spillover.data.datasets import Batch
from spillover.evaluation.benchmark import Benchmark
from spillover.evaluation.records import Attempts, mean_cost
from spillover.evaluation.sources import Examples
from spillover.files import read_json, replacing, write_csv
from spillover.models.classes import checked_names
from spillover.runs import manifest

_LONGEST_STEM = 180  # bytes, leaving room for suffixes within a file system's 255


class AdversarialFolder:
    def __init__(self, folder: Path, benchmark: Benchmark) -> None:
        self.folder, self.benchmark = folder, benchmark
        goals = benchmark.source.origin.targets
        several = isinstance(goals, list) and len(goals) > 1
        self.endings = [f"-to-{target}.png" for target in goals or []] if several else [".png"]
        self.listing = benchmark.task.listing
        self.stems = self.listing and unique_stems(self.listing.names)

    def write_images(self, batch: Batch, goal: int, examples: Examples) -> None:
        stems = [self._stem(image) for image in batch.image.tolist()]
        made = zip(stems, examples.adversarial.cpu(), strict=True)
        files = {
            self.folder / "images" / (stem + self.endings[goal]): levels for stem, levels in made
        }
        for row in batch.resized.nonzero()[:, 0].tolist() if goal == 0 else ():
            files[self.folder / "clean" / f"{stems[row]}.png"] = batch.clean[row]
        with ThreadPoolExecutor() as pool:  # One thread encodes more slowly than a GPU attacks.
            list(pool.map(write_png, files, files.values()))

    def finish(self, attempts: Attempts) -> int:
        """Write the two lists, the one that marks the run as finished last. Returns the
        files' count."""
        origin, task = self.benchmark.source.origin, self.benchmark.task
        files, rows = {}, []
        for image, label, targets in zip(
            attempts.image.tolist(), attempts.label.tolist(), attempts.target.tolist(), strict=True
        ):
            source = self.listing.names[image] if self.listing else str(image)
            files[source] = [self._stem(image) + ending for ending in self.endings]
            for name, target in zip(files[source], targets, strict=True):
                row: dict[str, object] = {"filename": name, "label": label}
                if origin.targets is not None:
                    row["targeted_label"] = target
                if task.data_classes:
                    row |= {"class": task.names[label], "source": source}
                rows.append(row)
        write_csv(self.folder / "labels.csv", list(rows[0]), (row.values() for row in rows))
        manifest.Manifest(
            origin=origin,
            data=asdict(self.benchmark.data(len(files))),
            files=files,
            classes=checked_names(task.names),
            gradients=mean_cost(attempts.gradients),
            seconds=mean_cost(attempts.seconds),
        ).write(self.folder)
        return len(rows)

    def _stem(self, image: int) -> str:
        return self.stems[image] if self.stems else str(image)


def holds_all_images(folder: Path, count: int) -> bool:
    files = (read_json(folder / manifest.FILE_NAME) or {}).get("files", {})
    paths = [
        folder / "labels.csv",
        *(folder / "images" / name for one in files.values() for name in one),
    ]
    return len(files) == count and all(path.is_file() and path.stat().st_size for path in paths)


def write_png(path: Path, levels: Tensor) -> None:
    with replacing(path) as scratch:
        # Perturbed images barely compress, so harder effort only costs time.
        to_pil_image(levels.cpu()).save(scratch, "PNG", compress_level=1)


def unique_stems(names: Sequence[str]) -> list[str]:
    """Flat, plain file stems that differ even where the file system ignores case."""
    stems, uses = [], Counter[str]()
    for name in names:
        # No path, hidden file or spreadsheet formula survives this, nor the ~ that is added below.
        plain = re.sub(r"^[-.]|[^\w.-]", "_", Path(name).stem)
        plain = plain.encode()[:_LONGEST_STEM].decode(errors="ignore")
        uses[plain.casefold()] += 1
        number = uses[plain.casefold()]
        stems.append(f"{plain}~{number}" if number > 1 else plain)
    return stems
