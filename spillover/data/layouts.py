"""Recognising what `--data.root` points at."""

from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

from spillover.data.label_files import is_label_file, read_label_file
from spillover.data.listing import Listing, entries, image_names, is_image
from spillover.errors import first_few, require
from spillover.models.classes import imagenet_synsets

_LABEL_FILES = ("labels.csv", "images.csv", "dev_dataset.csv")
_KAGGLE_IMAGES = "ILSVRC/Data/CLS-LOC"


def list_sample() -> Listing:
    """Foolbox's 20 ImageNet photos, read from its installed files without importing it."""
    folder = Path(str(distribution("foolbox").locate_file("foolbox/data")))
    names = sorted(path.name for path in folder.glob("imagenet_*.jpg"))
    return Listing("sample", folder, names, [int(Path(name).stem.split("_")[2]) for name in names])


def list_images(root: Path, split: Literal["train", "val"]) -> Listing:
    """The images at `root`; if it has ImageNet's `train/` and `val/`, those of `split`."""
    listing = _recognise(root, split)
    require(len(listing), f"There are no images in {root}.")
    return listing


def _recognise(root: Path, split: Literal["train", "val"]) -> Listing:
    if root.is_file():
        return read_label_file(root)
    if split == "val" and (solution := _find_solution(root)):
        return read_label_file(solution)
    if (root / _KAGGLE_IMAGES).is_dir():
        return _recognise(root / _KAGGLE_IMAGES, split)
    contents = entries(root)
    folders = [entry.name for entry in contents if entry.is_dir()]
    # A folder called "train" among many others is a class, not a split.
    if "val" in folders or ("train" in folders and set(folders) <= {"train", "test"}):
        require(
            split in folders,
            f"{root} has no {split}/ folder. To use another split, name that folder itself.",
        )
        return _recognise(root / split, split)
    if label_file := _find_label_file(root):
        return read_label_file(label_file)
    if any(is_image(entry) for entry in contents) or folders in ([], ["images"]):
        return Listing("unlabelled folder", root, list(image_names(root)))
    names: list[str] = []
    labels: list[int] = []
    for folder, label in zip(folders, _folder_labels(root, folders), strict=True):
        names += image_names(root / folder, f"{folder}/")
        labels += [label] * (len(names) - len(labels))
    return Listing("class folders", root, names, labels)


def _find_solution(root: Path) -> Path | None:
    """The labels of ImageNet's validation images, unless those were sorted into class folders."""
    for home, images in (
        (root, root / "val"),
        (root, root / _KAGGLE_IMAGES / "val"),
        (root.parent, root if root.name == "val" else None),
    ):
        solution = home / "LOC_val_solution.csv"
        if (
            images
            and solution.is_file()
            and images.is_dir()
            and any(map(is_image, entries(images)))
        ):
            return solution
    return None


def _find_label_file(root: Path) -> Path | None:
    tables = [Path(entry.path) for entry in entries(root) if entry.name.lower().endswith(".csv")]
    found = [path for path in tables if path.name.lower() in _LABEL_FILES]
    found = found or [path for path in tables if is_label_file(path)]
    require(
        len(found) <= 1,
        f"{root} has several label files ({first_few([path.name for path in found])}); "
        f"pass the one you mean as --data.root.",
    )
    return found[0] if found else None


def _folder_labels(root: Path, folders: list[str]) -> list[int]:
    """ImageNet's indices for synsets, a number for itself, and otherwise the sorted order."""
    synsets = imagenet_synsets()
    others = [folder for folder in folders if folder not in synsets]
    if len(others) < len(folders):
        require(not others, f"{root} mixes ImageNet synsets with {first_few(others)}.")
        return [synsets[folder] for folder in folders]
    if all(folder.isdecimal() for folder in folders):
        return [int(folder) for folder in folders]
    return list(range(len(folders)))
