"""From an image file to 8-bit RGB at the working size."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor

from spillover.errors import InputError, explain_failure, first_few, require

MOST_PIXELS = 80_000_000

Size = tuple[int, int]
"""Height and width."""


def open_rgb(path: Path) -> Image.Image:
    """The upright picture in 8-bit RGB; any alpha channel is dropped."""
    with explain_failure(str(path)), Image.open(path) as file:
        # Only the header has been read so far.
        require(
            file.width * file.height <= MOST_PIXELS,
            f"{path} is {file.width} × {file.height}, over the limit of {MOST_PIXELS:,} pixels",
        )
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I"):  # convert() would clip 16-bit grey at 255, not scale it.
            image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
        return image.convert("RGB")


def read_image(path: Path, size: Size) -> tuple[Tensor, bool]:
    """uint8 (3, *size), and whether it had to be scaled to cover `size` and cropped centrally."""
    image = open_rgb(path)
    resized = (image.height, image.width) != size
    if resized:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.BICUBIC)
    return pil_to_tensor(image), resized


def inspect_images(paths: Sequence[Path]) -> list[Size | str]:
    """Decode each file: its size, or what is wrong with it."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(_size_or_problem, paths))


def check_readable(paths: Sequence[Path]) -> list[Size]:
    """Decode every file now, so that no rate is ever over a smaller set. Returns their sizes."""
    outcomes = inspect_images(paths)
    problems = [outcome for outcome in outcomes if isinstance(outcome, str)]
    require(
        not problems,
        f"{len(problems)} of {len(paths)} images cannot be read: {first_few(problems)}",
    )
    return [outcome for outcome in outcomes if not isinstance(outcome, str)]


def _size_or_problem(path: Path) -> Size | str:
    if not path.is_file():
        return f"{path}: missing"
    try:
        image = open_rgb(path)
    except InputError as error:
        return str(error)
    return image.height, image.width
