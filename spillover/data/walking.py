"""Finding the images in a folder, and leaving out what is not the user's data."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from PIL import Image

from spillover.files import OUTPUT_MARKER

# Pillow knows these, but they are documents, videos or data.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "ICNS", "ICO", "MPEG", "WMF"}
# Pictures that need a plug-in. They are listed all the same, so that an error names them.
_UNREADABLE = (".heic", ".heif", ".jxl", ".dcm", ".dng", ".cr2", ".nef", ".exr")
_LITTER = {
    *("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"),
    *("lost+found", "node_modules", "lightning_logs", "mlruns", "wandb"),
}
# A folder that holds one of these is our own output, or a Python environment.
_MARKERS = {OUTPUT_MARKER, ".signature.json", "attack.json", "comparison.csv", "pyvenv.cfg"}


@cache
def image_suffixes() -> tuple[str, ...]:
    known = Image.registered_extensions().items()
    readable = (suffix for suffix, kind in known if kind in Image.OPEN.keys() - _NOT_PICTURES)
    return (*readable, ".mpo", *_UNREADABLE)


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's contents in order, without what tools leave behind."""
    with os.scandir(folder) as found:
        kept = (e for e in found if e.name[0] != "." and e.name not in _LITTER)
        return sorted(kept, key=lambda entry: entry.name)


def is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(image_suffixes()) and not entry.is_dir()


def is_data_folder(entry: os.DirEntry[str]) -> bool:
    if not entry.is_dir():
        return False
    path = Path(entry.path)
    loops = entry.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
    return not loops and not any((path / marker).exists() for marker in _MARKERS)


def image_names(folder: Path | str, prefix: str = "") -> Iterator[str]:
    """The images at any depth below `folder`. Plain strings keep a million of them quick."""
    for entry in entries(folder):
        if is_image(entry):
            yield prefix + entry.name
        elif is_data_folder(entry):
            yield from image_names(entry.path, f"{prefix}{entry.name}/")


def holds_images(folder: Path | str) -> bool:
    with os.scandir(folder) as found:  # Unsorted, since the first is enough.
        if any(entry.name[0] != "." and is_image(entry) for entry in found):
            return True
    return any(holds_images(entry.path) for entry in entries(folder) if is_data_folder(entry))
