"""Recognising what `--data.root` points at."""

import re
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

from spillover.data import label_files
from spillover.data.label_files import is_label_file, read_label_file
from spillover.data.listing import Listing
from spillover.data.walking import entries, holds_images, image_names, is_data_folder, is_image
from spillover.errors import InputError, first_few, require
from spillover.models.classes import imagenet_synsets

Split = Literal["train", "val"]

_TRAINING, _VALIDATION = ("train", "training"), ("val", "valid", "validation", "dev")
_TESTING = ("test", "testing", "eval")
_SPLITS: dict[Split, tuple[str, ...]] = {"train": _TRAINING, "val": _VALIDATION + _TESTING}
_LABEL_FILES = ("labels", "images", "dev_dataset", "metadata")
_KAGGLE_IMAGES = "ILSVRC/Data/CLS-LOC"


def list_sample() -> Listing:
    """Foolbox's 20 ImageNet photos, read from its installed files without importing it."""
    folder = Path(str(distribution("foolbox").locate_file("foolbox/data")))
    names = sorted(path.name for path in folder.glob("imagenet_*.jpg"))
    return Listing("sample", folder, names, [int(Path(name).stem.split("_")[2]) for name in names])


def list_images(root: Path, split: Split) -> Listing:
    """The images at `root`; if it has splits, those for training or those for evaluation."""
    require(
        not (root / "attack.json").is_file()
        and not (root.name == "images" and (root.parent / "attack.json").is_file()),
        f"{root} holds adversarial images that predict wrote. Pass it as --data.adversarial, "
        f"with the clean images as --data.root.",
    )
    listing = _recognise(root, split)
    require(len(listing), f"There are no images in {root}.")
    return listing


def list_validation(root: Path) -> Listing | None:
    """The validation split, if there is one. A test split is not spent on watching a
    training run."""
    with suppress(InputError):
        listing = _recognise(root, "val")
        if len(listing) and str(listing.split).lower() in _VALIDATION:
            return listing
    return None


def _recognise(root: Path, split: Split) -> Listing:
    if root.is_file():
        return read_label_file(root)
    if split == "val" and (solution := _find_solution(root)):
        return replace(read_label_file(solution), split="val")
    if (root / _KAGGLE_IMAGES).is_dir():
        return _recognise(root / _KAGGLE_IMAGES, split)
    folders = _image_folders(root)
    if splits := _splits_among(folders):
        return _read_split(root, splits, split)
    if label_file := _find_label_file(root, split):
        return read_label_file(label_file)

    loose = [entry.name for entry in entries(root) if is_image(entry)]
    if not loose and (len(folders) > 1 or (folders and _is_a_class(root, folders[0]))):
        return _read_class_folders(root, folders)
    if not loose and folders and (inner := _recognise(root / folders[0], split)).labels:
        return inner  # What an archive was unpacked into.
    names = list(image_names(root))
    require(
        len(folders) < 2 or len(loose) > max(2, len(names) // 10),
        f"{root} has class folders, and {first_few(loose)} beside them in no class. "
        "Move that away.",
    )
    for table in _tables(root):
        if label_files.mentions(table, names):
            return read_label_file(table)  # Which says what is wrong with it.
    return Listing("unlabelled folder", root, names)


def _image_folders(root: Path) -> list[str]:
    return [e.name for e in entries(root) if is_data_folder(e) and holds_images(e.path)]


def _splits_among(folders: list[str]) -> dict[str, str]:
    """A folder called "train" or "test" among many others is a class, not a split."""
    splits = {f.lower(): f for f in folders if f.lower() in _TRAINING + _VALIDATION + _TESTING}
    return splits if len(splits) > 1 or len(splits) == len(folders) or "val" in splits else {}


def _read_split(root: Path, splits: dict[str, str], split: Split) -> Listing:
    chosen = next((splits[name] for name in _SPLITS[split] if name in splits), None)
    if chosen is None:
        raise InputError(
            f"{root} has no {split}/ folder. To use another split, name that folder itself."
        )
    listing = _recognise(root / chosen, split)
    if not listing.labels and (label_file := _named_for(_tables(root), (chosen.lower(),))):
        listing = read_label_file(label_file)
    return replace(listing, split=chosen)


def _sibling_classes(folder: Path) -> list[str]:
    """The class folders of the other splits, if this folder is one."""
    parent = folder.absolute().parent
    if not _splits_among([folder.absolute().name]):
        return []
    siblings = _splits_among([entry.name for entry in entries(parent) if entry.is_dir()]).values()
    found = (_image_folders(parent / name) for name in siblings)
    return [name for classes in found if len(classes) > 1 for name in classes]


def _is_a_class(root: Path, lone: str) -> bool:
    """A lone folder is otherwise a wrapper, or just holds the photos."""
    return lone in imagenet_synsets() or lone in _sibling_classes(root)


def _read_class_folders(root: Path, folders: list[str]) -> Listing:
    others = [folder for folder in folders if folder not in imagenet_synsets()]
    require(
        len(others) in (0, len(folders)) or all(re.fullmatch(r"n\d{8}", name) for name in others),
        f"{root} mixes ImageNet synsets with {first_few(others)}.",
    )
    numbered = all(folder.isdecimal() for folder in folders)
    names: list[str] = []
    labels: list[int] = []
    for place, folder in enumerate(folders):
        names += image_names(root / folder, f"{folder}/")
        labels += [int(folder) if numbered else place] * (len(names) - len(labels))
    listing = Listing(
        "class folders", root, names, labels, classes=None if numbered else tuple(folders)
    )
    return listing.with_classes(_sibling_classes(root))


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


def _tables(root: Path) -> list[Path]:
    return [Path(e.path) for e in entries(root) if e.name.lower().endswith(label_files.SUFFIXES)]


def _named_for(tables: list[Path], splits: tuple[str, ...]) -> Path | None:
    for split in splits:
        named = [path for path in tables if split in re.split(r"[\W_]", path.stem.lower())]
        if len(named) == 1:
            return named[0]
    return None


def _find_label_file(root: Path, split: Split) -> Path | None:
    found = [path for path in _tables(root) if path.stem.lower() == "labels" or is_label_file(path)]
    found = [path for path in found if path.stem.lower() in _LABEL_FILES] or found
    if (
        len(found) > 1
        and _named_for(found, _TRAINING)
        and (own := _named_for(found, _SPLITS[split]))
    ):
        return own
    require(
        len(found) <= 1,
        f"{root} has several label files ({first_few([path.name for path in found])}); "
        f"pass the one you mean as --data.root.",
    )
    return found[0] if found else None
