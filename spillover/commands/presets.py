"""Expanding the command line's shorthands into what LightningCLI parses."""

import json
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from spillover.errors import InputError, explain_failure, suggestion

_CONFIG_FLAGS = ("--config", "-c")
_ATTACK_FLAGS = ("--model.attack", "--model.init_args.attack")


def expand_arguments(arguments: Sequence[str]) -> list[str]:
    """Locate presets, put each config after those it `extends`, and spell out attack names."""
    expanded: list[str] = []
    words = _split_assignments(arguments)
    applied: set[Path] = set()
    for word in words:
        value = next(words, None) if word in _CONFIG_FLAGS + _ATTACK_FLAGS else None
        if value is None:
            expanded.append(word)
        elif word in _ATTACK_FLAGS:
            # As a mapping, the name survives a later --model.attack.steps.
            expanded += [word, value if value.startswith("{") else json.dumps({"name": value})]
        elif value.startswith("{"):
            expanded += [word, value]
        else:
            for path in _with_parents(_locate(value, Path()), applied):
                expanded += [word, str(path)]
    return expanded


def read_configs(names: Sequence[str]) -> dict[str, Any]:
    """Config files and their parents as one mapping, merged key by key."""
    merged: dict[str, Any] = {}
    applied: set[Path] = set()
    for name in names:
        for path in _with_parents(_locate(name, Path()), applied):
            merged = _merge(merged, _read(path))
    merged.pop("extends", None)
    return merged


def _merge(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merge(earlier.get(key), value) for key, value in later.items()}


def _read(path: Path) -> dict[str, Any]:
    with explain_failure(f"Cannot read {path}"):
        return dict(yaml.safe_load(path.read_bytes()) or {})


def _split_assignments(arguments: Sequence[str]) -> Iterator[str]:
    for argument in arguments:
        flag, equals, value = argument.partition("=")
        yield from (flag, value) if equals and flag in _CONFIG_FLAGS + _ATTACK_FLAGS else [argument]


def _locate(name: str, folder: Path) -> Path:
    presets = Path(str(files("configs")))
    for path in (folder / Path(name).expanduser(), presets / name, presets / f"{name}.yaml"):
        if path.is_file():
            return path.resolve()
    known = [str(path.relative_to(presets)) for path in presets.rglob("*.yaml")]
    raise InputError(f"There is no config file or preset {name!r}.{suggestion(name, known)}")


def _with_parents(path: Path, applied: set[Path]) -> Iterator[Path]:
    """A parent that is already applied is skipped, so it cannot undo the configs after it."""
    applied.add(path)
    parent = _read(path).get("extends")
    if parent and (located := _locate(parent, path.parent)) not in applied:
        yield from _with_parents(located, applied)
    yield path
