"""Batches from a caller's own tensors and loaders."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spillover.budget import checked_levels
from spillover.data.datasets import NO_CLASS, Batch
from spillover.data.image_set import ImageSet
from spillover.data.listing import Listing
from spillover.errors import explain_failure, require

_IMAGE_KEYS, _LABEL_KEYS = ("image", "images", "pixel_values"), ("label", "labels")


def unpack(item: Any) -> tuple[Tensor, Tensor | None]:
    """uint8 images and any labels, from images, (images, labels) or a mapping of both."""
    if isinstance(item, Mapping):
        item = [
            next((item[key] for key in keys if key in item), None)
            for keys in (_IMAGE_KEYS, _LABEL_KEYS)
        ]
    images: Any
    images, labels = [*item, None][:2] if isinstance(item, tuple | list) else (item, None)
    if isinstance(images, Tensor) and images.dtype == torch.uint8:
        images = images / 255
    levels = checked_levels(images)
    return levels, None if labels is None else checked_classes(labels, len(levels))


def checked_classes(given: Tensor | np.ndarray | Sequence[int] | int, images: int) -> Tensor:
    """One class index for each image, from one for all or one for each."""
    with explain_failure("Classes must be indices"):
        classes = torch.as_tensor(given)
    require(
        classes.shape in ((), (images,)) and not classes.is_floating_point(),
        f"{images} images need one class index or {images}, "
        f"not {classes.dtype} of shape {tuple(classes.shape)}.",
    )
    require(classes.min() >= 0, f"A class index cannot be {classes.min()}.")
    return classes.long().expand(images)


def as_batch(item: object, first: int, stride: int = 1) -> Batch:
    """A loader's item, whose images are numbered from `first`."""
    levels, labels = unpack(item)
    none = torch.full((len(levels),), NO_CLASS)
    numbers = first + stride * torch.arange(len(levels))
    return Batch(
        numbers, levels, torch.zeros_like(none).bool(), none if labels is None else labels, none
    )


def in_memory(
    levels: Tensor, labels: Tensor | None, classes: Sequence[str] | None = None
) -> ImageSet:
    listing = Listing(
        "tensors",
        Path(),
        [f"image {number}" for number in range(len(levels))],
        labels=None if labels is None else labels.tolist(),
        classes=None if classes is None else tuple(classes),
    )
    highest = max(listing.labels or [0])
    require(
        classes is None or highest < len(classes), f"The label {highest} has no name in classes."
    )
    return ImageSet(listing, size=(levels.shape[2], levels.shape[3]), levels=levels.cpu())
