"""Reading text, and writing files so that they appear whole or not at all."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ftfy import guess_bytes

from spillover.errors import explain_failure

T = TypeVar("T")

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
OUTPUT_MARKER = ".spillover"
"""An empty file in each folder that a command writes, so that its pictures are never data."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path`, on disk, once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with scratch.open("ab") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", "backslashreplace")


def read_text(path: Path) -> str:
    """As editors and spreadsheets save it (UTF-8, UTF-16 or Windows-1252), with plain line ends."""
    with explain_failure(f"Cannot read {path}"):
        text, _ = guess_bytes(path.read_bytes())
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).read()


def by_version(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """Remember what was read from a file until it changes, as a table's rows share their images."""
    known: dict[tuple[object, ...], T] = {}

    def remembered(path: Path) -> T:
        stat = path.stat()
        version = (path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if version not in known:
            known[version] = read(path)
        return known[version]

    return remembered


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1))


def read_json(path: Path) -> dict[str, Any] | None:
    """None for a file that is missing or damaged, whose work must be done again."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return content if isinstance(content, dict) else None


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(as_cell, row) for row in rows)


def as_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
