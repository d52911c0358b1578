"""A list of image files with their labels."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".gif")


@dataclass(frozen=True)
class Listing:
    layout: str
    folder: Path
    names: list[str]
    """Paths relative to `folder`."""
    labels: list[int] | None = None
    targets: list[int] | None = None

    def __len__(self) -> int:
        return len(self.names)

    def path(self, index: int) -> Path:
        return self.folder / self.names[index]

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.names]

    def select(self, indices: Sequence[int]) -> Self:
        return replace(
            self,
            names=[self.names[i] for i in indices],
            labels=self.labels and [self.labels[i] for i in indices],
            targets=self.targets and [self.targets[i] for i in indices],
        )

    def spread(self, count: int) -> list[int]:
        """`count` evenly spaced indices."""
        return [i * len(self) // count for i in range(count)]

    def limited(self, limit: int | None) -> Self:
        """The first `limit` images; from class folders, where those are all one class, a spread."""
        if limit is None or limit >= len(self):
            return self
        return self.select(self.spread(limit) if self.layout == "class folders" else range(limit))


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's contents in order, without what file managers and archivers leave behind."""
    with os.scandir(folder) as found:
        kept = (entry for entry in found if not entry.name.startswith((".", "__MACOSX")))
        return sorted(kept, key=lambda entry: entry.name)


def is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(IMAGE_SUFFIXES) and not entry.is_dir()


def image_names(folder: Path | str, prefix: str = "") -> Iterator[str]:
    """The images at any depth below `folder`. Plain strings keep a million of them quick."""
    for entry in entries(folder):
        if is_image(entry):
            yield prefix + entry.name
        elif entry.is_dir():
            yield from image_names(entry.path, f"{prefix}{entry.name}/")
