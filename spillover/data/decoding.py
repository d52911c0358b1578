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
from spillover.files import by_version

MOST_PIXELS = 80_000_000

Size = tuple[int, int]
"""Height and width."""


def usable_cores() -> int:
    """Those that this job may run on, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_rgb(path: Path) -> Image.Image:
    """The upright picture in 8-bit RGB."""
    with explain_failure(str(path)), Image.open(path) as file:
        # Only the header has been read so far.
        require(
            file.width * file.height <= MOST_PIXELS,
            f"{path} is {file.width} × {file.height}, over the limit of {MOST_PIXELS:,} pixels",
        )
        image = ImageOps.exif_transpose(file)
        if image.mode[0] in "IF":  # convert() would clip deep grey at 255, not scale it.
            image = _from_deep_grey(np.asarray(image), path)
        return _without_alpha(image) if image.has_transparency_data else image.convert("RGB")


def _from_deep_grey(values: np.ndarray, path: Path) -> Image.Image:
    """White is the least of 1 (for floats), 255 and 65,535 that no value exceeds."""
    whites = (1, 255, 65535) if values.dtype.kind == "f" else (255, 65535)
    white = next((one for one in whites if values.max() <= one * 1.001), None)
    if white is None or values.min() < -white / 1000:
        raise InputError(
            f"{path} has values from {values.min():g} to {values.max():g}, so its black and white "
            f"are unknown. Save it with 8 or 16 bits"
        )
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))


def _without_alpha(image: Image.Image) -> Image.Image:
    """A drawing of one colour exists only in its alpha, so it goes on white, or if pale on
    black."""
    rgba = image.convert("RGBA")
    rgb = rgba.convert("RGB")
    if not (colours := rgb.getcolors(1)):
        return rgb
    pale = np.mean(colours[0][1]) > 127
    background = Image.new("RGBA", rgba.size, "black" if pale else "white")
    return Image.alpha_composite(background, rgba).convert("RGB")


def read_image(path: Path, size: Size) -> tuple[Tensor, bool]:
    """uint8 (3, *size), and whether it had to be scaled to cover `size` and cropped centrally."""
    image = open_rgb(path)
    resized = (image.height, image.width) != size
    if resized:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.BICUBIC)
    return pil_to_tensor(image), resized


def inspect_images(paths: Sequence[Path]) -> list[Size | str]:
    """Decode each file: its size, or what is wrong with it."""
    with ThreadPoolExecutor(usable_cores()) as pool:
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
    try:
        return _decoded_size(path) if path.is_file() else f"{path}: missing"
    except InputError as error:
        return str(error)


@by_version
def _decoded_size(path: Path) -> Size:
    image = open_rgb(path)
    return image.height, image.width
