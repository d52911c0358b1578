"""Reading config files and presets, each after those that it `extends`."""

from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from spillover.errors import InputError, explain_failure, require, suggestion
from spillover.files import read_text


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        for place, key in enumerate(keys):
            if key.value in [earlier.value for earlier in keys[:place]]:
                raise ValueError(
                    f"line {key.start_mark.line + 1} gives {key.value!r} a second time"
                )
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, what: str) -> Any:
    """Refuses a key that is given twice, of which YAML would silently keep the last."""
    with explain_failure(f"Cannot read {what}"):
        try:
            return yaml.load(text, _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else "?"
            raise ValueError(f"line {line}: {error.problem}") from error


class Configs:
    """One command's configs. A parent that is already applied is skipped, so that it cannot undo
    the configs after it."""

    def __init__(self, presets: Path) -> None:
        self.presets = presets
        self._applied: set[Path] = set()

    def layers(self, name: str) -> Iterator[dict[str, Any]]:
        """`name` is a file, a preset, or a mapping written out."""
        if name.lstrip().startswith("{"):
            return self._with_parents(name, "--config", Path())
        return self._file(self._locate(name, Path()))

    def merged(self, names: Sequence[str]) -> dict[str, Any]:
        return reduce(merge, (layer for name in names for layer in self.layers(name)), {})

    def _file(self, path: Path) -> Iterator[dict[str, Any]]:
        self._applied.add(path)
        return self._with_parents(read_text(path), str(path), path.parent)

    def _with_parents(self, text: str, what: str, folder: Path) -> Iterator[dict[str, Any]]:
        config = parse_yaml(text, what)
        require(isinstance(config, dict), f"{what} is empty, or is not a mapping of settings.")
        parents = config.pop("extends", None) or []
        for parent in parents if isinstance(parents, list) else [parents]:
            if (located := self._locate(str(parent), folder)) not in self._applied:
                yield from self._file(located)
        yield config

    def _locate(self, name: str, folder: Path) -> Path:
        for path in (
            folder / Path(name).expanduser(),
            self.presets / name,
            self.presets / f"{name}.yaml",
        ):
            if path.is_file():
                return path.resolve()
        known = [str(path.relative_to(self.presets)) for path in self.presets.rglob("*.yaml")]
        raise InputError(f"There is no config file or preset {name!r}.{suggestion(name, known)}")


def merge(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: merge(earlier.get(key), value) for key, value in later.items()}
