"""CSV files that name images and their labels."""

import csv
import io
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import NamedTuple

from spillover.data.listing import Listing
from spillover.data.walking import entries, image_names, image_suffixes, is_data_folder
from spillover.errors import InputError, first_few, require
from spillover.files import read_text
from spillover.models.classes import plain_name

SUFFIXES = (".csv", ".tsv")

_HEADER_WITHIN = 20  # lines
_TOTALS = re.compile(r"(grand |sub)?(totals?|sum|count)\b[^./]*", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_NOT_A_NAME = re.compile(r"|#.*|n/a|nan|null|\?|-", re.IGNORECASE)


@dataclass(frozen=True)
class _Format:
    """Headers are compared by their letters and digits alone, and the first that is present
    wins."""

    layout: str
    names: tuple[str, ...]
    labels: tuple[str, ...]
    first_class: int = 0
    folders: tuple[str, ...] = ("images", ".")
    """Where the images may be, beside the file."""


_TARGETS = ("targetedlabel", "targetclass", "targetlabel")
_FORMATS = (
    _Format("NeurIPS 2017", ("imageid",), ("truelabel",), first_class=1),
    _Format(
        "ImageNet solution",
        ("imageid",),
        ("predictionstring",),
        folders=("val", "ILSVRC/Data/CLS-LOC/val", "."),
    ),
    _Format(
        "labels CSV",
        (
            *("filename", "filenames", "filepath", "filepaths", "file", "path", "imagepath"),
            *("imagefile", "imagename", "image", "imgpath", "imgname", "img", "imageid", "id"),
        ),
        (
            *("label", "labels", "class", "classname", "labelname", "classid", "labelid"),
            *("category", "truelabel", "groundtruth", "target"),
        ),
    ),
)


class _Row(NamedTuple):
    where: str
    name: str
    classes: list[str]
    """The label and, if there is that column, the target."""


def is_label_file(path: Path) -> bool:
    return _find_header(read_text(path)) is not None


def mentions(path: Path, images: list[str]) -> bool:
    """Whether a table that is no label file names any of these, and so was meant to be one."""
    words = set(re.split(r'[\s,;"/\\]+', read_text(path)))
    return any(posixpath.basename(name) in words for name in images)


def read_label_file(path: Path) -> Listing:
    text = read_text(path)
    found = _find_header(text)
    if found is None:
        raise InputError(
            f"{path} has no header with filename and label (or image, path, class and the like), "
            f"or with ImageId and TrueLabel."
        )
    form, start, delimiter = found
    rows = list(_read_rows(path, text, form, start, delimiter))
    folder, names = _locate(path, form, [row.name for row in rows])
    repeated = [name for name, count in Counter(names).items() if count > 1]
    require(not repeated, f"{path} lists these more than once: {first_few(repeated)}.")
    classes, columns = _number(rows, form)
    labels, targets = [*columns, None, None][:2]
    return Listing(form.layout, folder, names, labels, targets, classes, label_file=path)


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell).lower() for cell in cells]


def _find_header(text: str) -> tuple[_Format, int, str] | None:
    """The format, line and delimiter. Spreadsheets add title lines and choose the delimiter."""
    lines = text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
    for (start, line), delimiter, form in product(enumerate(lines), ",;\t|", _FORMATS):
        header = set(_column_names(line.split(delimiter)))
        if header & set(form.names) and header & set(form.labels):
            return form, start, delimiter
    return None


def _read_rows(path: Path, text: str, form: _Format, start: int, delimiter: str) -> Iterator[_Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(
        io.StringIO(text).readlines()[start:], delimiter=delimiter, skipinitialspace=True
    )
    header = _column_names(next(reader))
    wanted = (
        next((h for h in kind if h in header), None) for kind in (form.names, form.labels, _TARGETS)
    )
    columns, line = [header.index(name) for name in wanted if name], reader.line_num
    for cells in reader:
        where, line = f"{path}, line {start + line + 1}", reader.line_num
        swallowed = [part for cell in cells for part in cell.split("\n")[1:]]
        require(
            not any(part.count(delimiter) >= len(header) - 1 for part in swallowed),
            f"{where}: a quotation mark is not closed, and takes in the rows after it.",
        )
        name, *classes = (cells[i].strip() if i < len(cells) else "" for i in columns)
        is_note = (
            not any(classes)
            and not name.lower().endswith(image_suffixes())
            and (" " in name or not name)
        )
        is_total = (
            any(_TOTALS.fullmatch(cell.strip()) for cell in cells[:1]) and "_" not in cells[0]
        )
        if not (is_note or is_total or _column_names(cells) == header):
            require(name, f"{where}: the file name is empty.")
            yield _Row(where, posixpath.normpath(name.replace("\\", "/")), classes)


def _locate(path: Path, form: _Format, names: list[str]) -> tuple[Path, list[str]]:
    """The folder that holds the images, and their names in it, with any suffix that was
    left out."""
    beside = [entry.name for entry in entries(path.parent) if is_data_folder(entry)]
    folders = [path.parent / name for name in (*form.folders, path.stem, *beside[:10], "..")]
    folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
    folder = max(folders, key=lambda one: sum(_is_in(one, name) for name in names[:10]))
    if all((folder / name).is_file() for name in names):
        return folder, names
    files = defaultdict(list)
    for file in image_names(folder):
        for key in {file, posixpath.splitext(file)[0], posixpath.basename(file)}:
            files[unicodedata.normalize("NFC", key)].append(file)
    located = []
    for name in names:
        found = [name] if (folder / name).is_file() else files[unicodedata.normalize("NFC", name)]
        require(len(found) <= 1, f"{path} names {name}, which may be {first_few(found)}.")
        located.append(found[0] if found else name)
    return folder, located


def _is_in(folder: Path, name: str) -> bool:
    return any(
        (folder / f"{name}{end}").is_file() for end in ("", ".png", ".jpg", ".jpeg", ".JPEG")
    )


def _number(rows: list[_Row], form: _Format) -> tuple[tuple[str, ...] | None, list[list[int]]]:
    """The classes' names, unless most labels are indices; and each column of classes as numbers."""
    if 2 * sum(bool(_NUMBER.fullmatch(row.classes[0])) for row in rows) >= len(rows):
        numbers = [[_class_index(text, form, row.where) for text in row.classes] for row in rows]
        return None, [list(column) for column in zip(*numbers, strict=True)]
    spellings: dict[str, str] = {}
    for row in rows:
        for i, text in enumerate(row.classes):
            require(not _NOT_A_NAME.fullmatch(text), f"{row.where}: {text!r} is not a class.")
            # In ImageNet's solution file, boxes follow the synset.
            name = text.partition(" ")[0] if form.layout == "ImageNet solution" else text
            row.classes[i] = spellings.setdefault(plain_name(name), name)
    classes = tuple(sorted(spellings.values()))
    place = {name: index for index, name in enumerate(classes)}
    columns = zip(*(row.classes for row in rows), strict=True)
    return classes, [[place[name] for name in column] for column in columns]


def _class_index(text: str, form: _Format, where: str) -> int:
    number = text.replace(",", ".")
    if re.fullmatch(r"\d(\.\d+)?e\+?0*\d", number, re.IGNORECASE):  # A cell in scientific format.
        number = f"{Decimal(number).normalize():f}"
    whole, _, fraction = number.partition(".")
    # Three zeros are refused: "1,000" is a thousand to some spreadsheets and one to others.
    require(
        whole.isdecimal() and fraction in ("", "0", "00") and int(whole) >= form.first_class,
        f"{where}: {text!r} is not a class. The other labels of this {form.layout} file are "
        f"indices, which are whole numbers from {form.first_class}.",
    )
    return int(whole) - form.first_class
