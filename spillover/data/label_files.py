"""CSV files that name images and their labels."""

import csv
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from spillover.data.listing import IMAGE_SUFFIXES, Listing
from spillover.errors import InputError, explain_failure, first_few, require
from spillover.models.classes import imagenet_synsets

_HEADER_WITHIN = 20  # lines


@dataclass(frozen=True)
class _Format:
    layout: str
    name: str
    label: str
    target: str | None
    first_class: int = 0
    suffix: str = ""
    folders: tuple[str, ...] = ("images", ".")
    """Where the images may be, beside the file."""


_FORMATS = (
    _Format("labels CSV", "filename", "label", "targeted_label"),
    _Format("NeurIPS 2017", "imageid", "truelabel", "targetclass", first_class=1, suffix=".png"),
    _Format(
        "ImageNet solution",
        "imageid",
        "predictionstring",
        None,
        suffix=".JPEG",
        folders=("val", "ILSVRC/Data/CLS-LOC/val", "."),
    ),
)


def is_label_file(path: Path) -> bool:
    return _find_header(_lines(path)) is not None


def read_label_file(path: Path) -> Listing:
    lines = _lines(path)
    found = _find_header(lines)
    if found is None:
        raise InputError(f"{path} has no header with filename and label, or ImageId and TrueLabel.")
    form, start, delimiter = found
    reader = _rows(lines[start:], delimiter)
    header = _column_names(next(reader))
    names, labels, targets = [], [], []
    for cells in reader:
        row = dict(zip(header, (cell.strip() for cell in cells), strict=False))
        if not any(row.values()):
            continue
        where = f"{path}, line {start + reader.line_num}"
        name = row.get(form.name, "").replace("\\", "/")
        require(name, f"{where}: the file name is empty.")
        names.append(name if name.lower().endswith(IMAGE_SUFFIXES) else name + form.suffix)
        labels.append(_class_index(row.get(form.label, ""), form, where))
        if form.target and form.target in header:
            targets.append(_class_index(row.get(form.target, ""), form, where))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    require(not repeated, f"{path} lists these more than once: {first_few(repeated)}.")
    folder = next(path.parent / name for name in form.folders if (path.parent / name).is_dir())
    return Listing(form.layout, folder, names, labels, targets or None)


def _lines(path: Path) -> list[str]:
    with explain_failure(f"Cannot read {path} as UTF-8 text"):
        return path.read_text(encoding="utf-8-sig").split("\n")


def _rows(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _column_names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _find_header(lines: list[str]) -> tuple[_Format, int, str] | None:
    """The format, line and delimiter. Spreadsheets add title lines and choose the delimiter."""
    for (start, line), delimiter, form in product(
        enumerate(lines[:_HEADER_WITHIN]), ",;\t", _FORMATS
    ):
        if {form.name, form.label} <= set(_column_names(next(_rows([line], delimiter)))):
            return form, start, delimiter
    return None


def _class_index(text: str, form: _Format, where: str) -> int:
    synset = text.partition(" ")[0]  # In ImageNet's solution file, boxes follow it.
    if synset in imagenet_synsets():
        return imagenet_synsets()[synset]
    whole, _, fraction = text.replace(",", ".").partition(".")
    # Three zeros are refused: "1,000" is a thousand to some spreadsheets and one to others.
    require(
        whole.isdecimal() and fraction in ("", "0", "00") and int(whole) >= form.first_class,
        f"{where}: {text!r} is not a class. In a {form.layout} file, "
        f"classes are whole numbers from {form.first_class} or ImageNet synsets.",
    )
    return int(whole) - form.first_class
