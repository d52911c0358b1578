"""The items that loaders hand to the modules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from spillover.data.decoding import Size, read_image
from spillover.data.listing import Listing
from spillover.errors import InputError

NO_CLASS = -1
"""The label of an unlabelled image, and the target of an untargeted attack."""

_UNREADABLE_IN_A_ROW = 100


class Batch(NamedTuple):
    image: Tensor  # (batch,) place in the listing
    clean: Tensor  # (batch, 3, height, width) uint8
    resized: Tensor  # (batch,) whether that differs from the file's own pixels
    label: Tensor  # (batch,) as the data numbers its classes
    target: Tensor  # (batch,)

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(column.to(device) for column in self))


class TrainingBatch(NamedTuple):
    position: Tensor  # (batch,) place in the training stream
    clean: Tensor  # (batch, 3, height, width) uint8
    exemplar: Tensor  # like `clean`, from the class that the module asked for; or empty
    unreadable: str  # per image: the file that it stands in for, and why; or ""


@dataclass
class EvaluationSet(Dataset[Batch]):
    listing: Listing
    size: Size
    levels: Tensor | None = None
    """The images, if they are not files."""

    def __len__(self) -> int:
        return len(self.listing)

    def __getitem__(self, index: int) -> Batch:
        if self.levels is None:
            clean, resized = read_image(self.listing.path(index), self.size)
        else:
            clean, resized = self.levels[index], False
        labels, targets = self.listing.labels, self.listing.targets
        return Batch(
            torch.tensor(index),
            clean,
            torch.tensor(resized),
            torch.tensor(labels[index] if labels else NO_CLASS),
            torch.tensor(targets[index] if targets else NO_CLASS),
        )


class TrainingStream(Dataset[TrainingBatch]):
    """Endless passes over the images, each in its own order, indexed by position.

    The image at a position depends on the seed alone, so a run resumes from a single number.
    """

    def __init__(
        self, listing: Listing, size: Size, seed: int, exemplars: Listing | None = None
    ) -> None:
        self.listing, self.size, self.seed = listing, size, seed
        self.exemplars = TrainingStream(exemplars, size, seed) if exemplars else None
        self._pass, self._order = -1, np.empty(0, dtype=int)

    def __len__(self) -> int:
        return len(self.listing)

    def __getitem__(self, position: int) -> TrainingBatch:
        clean, problem = self._read(position)
        exemplar = self.exemplars._read(position)[0] if self.exemplars else clean[:0]
        return TrainingBatch(torch.tensor(position), clean, exemplar, problem)

    def _read(self, position: int) -> tuple[Tensor, str]:
        """The first readable image from `position` on, and what was wrong with the one there."""
        problems: list[str] = []
        for attempt in range(min(_UNREADABLE_IN_A_ROW, len(self))):
            try:
                image, _ = read_image(self.listing.path(self._index(position, attempt)), self.size)
            except InputError as error:
                problems.append(str(error))
            else:
                return image, problems[0] if problems else ""
        raise InputError(f"{len(problems)} training images in a row are unreadable: {problems[0]}")

    def _index(self, position: int, skipped: int) -> int:
        number, place = divmod(position, len(self))
        if number != self._pass:
            self._pass = number
            self._order = np.random.default_rng([self.seed, number]).permutation(len(self))
        return int(self._order[(place + skipped) % len(self)])
