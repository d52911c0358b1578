"""A list of image files with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Listing:
    layout: str
    folder: Path
    names: list[str]
    """Paths relative to `folder`."""
    labels: list[int] | None = None
    targets: list[int] | None = None
    classes: tuple[str, ...] | None = None
    """If the data names its classes, the labels and targets are places in this sorted list."""
    label_file: Path | None = None
    split: str | None = None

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

    def limited(self, limit: int | None) -> Self:
        """The first `limit` images; from class folders, where those are all one class, a spread."""
        if limit is None or limit >= len(self):
            return self
        return self.select(
            spread(len(self), limit) if self.layout == "class folders" else range(limit)
        )

    def with_classes(self, more: Sequence[str]) -> Self:
        """Another split's classes too, since a model numbers them all."""
        if self.classes is None:
            return self
        classes = tuple(sorted({*self.classes, *more}))
        place = {name: index for index, name in enumerate(classes)}
        moved = [place[name] for name in self.classes]
        return replace(
            self,
            labels=self.labels and [moved[label] for label in self.labels],
            targets=self.targets and [moved[target] for target in self.targets],
            classes=classes,
        )

    def summary(self) -> str:
        where = f" in the split {self.split}" if self.split else ""
        if not self.labels:
            return f"Found {len(self):,} images{where}, without labels."
        source = self.label_file or ("their file names" if self.layout == "sample" else self.layout)
        return (
            f"Found {len(self):,} images of {len(set(self.labels)):,} classes{where}, "
            f"labelled by {source}."
        )


def spread(total: int, count: int) -> list[int]:
    """Up to `count` evenly spaced indices."""
    count = min(count, total)
    return [i * total // count for i in range(count)]
