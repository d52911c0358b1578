"""The images that a run evaluates, checked before it starts."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.utils.data import default_collate

from spillover.data.adversarial import AdversarialFiles
from spillover.data.datasets import Batch, EvaluationSet
from spillover.data.decoding import Size, check_readable
from spillover.data.layouts import Split, list_images, list_sample
from spillover.data.listing import Listing, spread
from spillover.digests import digest, file_digest
from spillover.errors import require

MOST_SIDE = 4096
_HASHED_TRAINING_FILES = 2000


@dataclass(frozen=True)
class ImageSet:
    listing: Listing
    root: Path | None = None
    """As the user gave it."""
    size: Size | None = None
    """The working size, unless that is left to the models."""
    files: AdversarialFiles | None = None
    levels: Tensor | None = field(default=None, repr=False)
    """The images themselves, if they were given as a tensor."""

    @classmethod
    def open(
        cls,
        root: Path | None,
        *,
        limit: int | None = None,
        size: Size | None = None,
        adversarial: Path | None = None,
    ) -> Self:
        listing = find_images(root, "val").limited(limit)
        check_readable(listing.paths)
        files = AdversarialFiles.find(adversarial, listing) if adversarial else None
        if files:
            require(
                size in (None, files.size),
                f"The adversarial files are {files.size}, not the working size {size}, "
                f"and resizing would change their perturbation. Pass --data.size null.",
            )
        return cls(listing, root, files.size if files else size, files)

    def __len__(self) -> int:
        return len(self.listing)

    def dataset(self, size: Size) -> EvaluationSet:
        return EvaluationSet(self.listing, size, self.levels)

    def batches(self, size: Size, batch_size: int, most: int | None = None) -> Iterator[Batch]:
        """All the images, or an even spread of at most `most`."""
        dataset = self.dataset(size)
        for indices in torch.tensor(spread(len(self), most or len(self))).split(batch_size):
            yield default_collate([dataset[index] for index in indices.tolist()])


def find_images(root: Path | None, split: Split) -> Listing:
    if root is None:
        return list_sample()
    hint = " Without ImageNet, try --config dualflow-cpu.yaml." if split == "train" else ""
    require(root.exists(), f"{root} does not exist. Pass your images as --data.root DIR.{hint}")
    return list_images(root, split)


def square(side: int | None) -> Size | None:
    require(side is None or 8 <= side <= MOST_SIDE, f"size must be from 8 to {MOST_SIDE}.")
    return None if side is None else (side, side)


def files_digest(paths: list[Path]) -> str:
    """By content, so that copying or moving the files changes nothing."""
    return digest([file_digest(path) for path in paths])


def images_digest(images: ImageSet) -> str:
    """The clean images with their names, and any adversarial files with what made them."""
    files = images.files
    saved = files and [
        files_digest([path for group in files.paths for path in group]),
        files.manifest and asdict(files.manifest.origin),
    ]
    return digest([images.listing.names, files_digest(images.listing.paths), saved])


def training_digest(listing: Listing) -> str:
    """Every file's length, and the content of a spread: reading all of ImageNet would take
    hours."""
    lengths = [
        path.stat().st_size if path.exists() else None
        for path in map(listing.path, range(len(listing)))
    ]
    hashed = [listing.path(i) for i in spread(len(listing), _HASHED_TRAINING_FILES) if lengths[i]]
    return digest([listing.names, lengths, files_digest(hashed)])
