"""Claiming a run folder: for one command at a time, and for one run only."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from spillover.errors import InputError, first_few, require
from spillover.files import OUTPUT_MARKER, read_json, write_json, write_text
from spillover.runs.signature import FORMAT, Signature

SIGNATURE, CONFIG, ANSWERS = ".signature.json", "config.yaml", "answers"
CHECKPOINT = Path("checkpoints", "last.ckpt")

_LOCK = ".lock"
# What a run that stopped before it had any results may have left.
_LITTER = (
    *("events.out.tfevents.*", "hparams.yaml", ".*.partial", ".DS_Store", "slurm-*.out"),
    *(_LOCK, OUTPUT_MARKER, ANSWERS),
)
_BEGUN = (SIGNATURE, CONFIG, "unreadable.txt", "checkpoints")


def folder_for(output: str | None, command: str) -> Path:
    """`output`, or else a new name under `runs/`."""
    if output is None:
        return Path(
            "runs", f"{datetime.now():%Y-%m-%d-%H%M%S%f}"[:-4] + f"-{command}-{os.getpid()}"
        )
    return Path(output).expanduser()


def new_folder(output: str | None, command: str) -> Path:
    """For a command that continues nothing. Its own earlier output may be replaced."""
    folder = folder_for(output, command)
    marker = folder / OUTPUT_MARKER
    ours = marker.is_file() and marker.read_text() == command
    require(ours or _holds_only(folder, _LITTER), _not_empty(folder))
    return folder


def mark(folder: Path, command: str) -> None:
    write_text(folder / OUTPUT_MARKER, command)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def require_usable(self) -> None:
        """A quick refusal, before any model loads."""
        ours = (self.path / SIGNATURE).is_file() or (self.path / CHECKPOINT).is_file()
        require(ours or self._holds_no_work(), _not_empty(self.path))

    def require_same_run(
        self, signature: Signature, format_1: Callable[[Mapping[str, Any]], list[str]]
    ) -> None:
        """`format_1` says in what this run differs from a stored one of that format."""
        if self._holds_no_work():
            return
        stored = read_json(self.path / SIGNATURE)
        require(
            stored is not None or (self.path / CHECKPOINT).is_file(),
            f"{self.path / SIGNATURE} is damaged, so nothing says which run the folder holds. "
            f"Use another --output.",
        )
        if stored and "format" in stored:
            require(stored["format"] == FORMAT, f"{self.path} was written by a later release.")
            differing = signature.differences(Signature.from_json(stored))
        else:
            differing = format_1(stored or {})
        require(
            not differing,
            f"{self.path} holds a run that differs in: {first_few(differing)}. "
            "Use another --output.",
        )

    def stored_settings(self) -> dict[str, Any]:
        try:
            return dict(yaml.safe_load((self.path / CONFIG).read_bytes()))
        except (OSError, TypeError, ValueError, yaml.YAMLError):
            return {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(
                f"Another command is running in {self.path}. Use another --output."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def begin(self, signature: Signature, settings: Mapping[str, Any]) -> None:
        write_json(self.path / SIGNATURE, signature.to_json())
        write_text(self.path / CONFIG, yaml.safe_dump(dict(settings), sort_keys=False))
        for litter in self.path.rglob(".*.partial"):
            litter.unlink(missing_ok=True)

    def _holds_no_work(self) -> bool:
        """A lone config.yaml is the user's, unless a run's other files are beside it."""
        begun = any(
            next(self.path.glob(one), None) for one in (SIGNATURE, "events.out.*", "hparams.yaml")
        )
        allowed = _LITTER + _BEGUN if begun else _LITTER
        return _holds_only(self.path, allowed) and _holds_only(self.path / "checkpoints", _LITTER)


def _holds_only(folder: Path, patterns: tuple[str, ...]) -> bool:
    return not folder.exists() or (
        folder.is_dir() and all(any(map(path.match, patterns)) for path in folder.iterdir())
    )


def _not_empty(folder: Path) -> str:
    return f"{folder} is not an empty folder. Choose another --output."
