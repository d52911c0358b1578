"""Expanding the command line's shorthands into what LightningCLI parses."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spillover.commands.parts import Parts
from spillover.commands.presets import Configs, parse_yaml
from spillover.errors import require

CONFIG_FLAGS = ("--config", "-c", "--extends")
_ATTACK_FLAG = re.compile(r"--model\.(?:init_args\.)?attack(?:\.(.+))?")
_CLASS_FLAGS = ("--model", "--model.class_path", "--model.help")


def pairs(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each flag with its value, whether that follows a space or an equals sign."""
    waiting = list(words)
    while waiting:
        flag, equals, value = (word := waiting.pop(0)).partition("=")
        if not word.startswith("-"):
            yield word, None
        elif equals:
            yield flag, value
        else:
            yield (
                flag,
                waiting.pop(0) if waiting and not re.match(r"--\w|-[a-z]$", waiting[0]) else None,
            )


def as_words(flags: Mapping[str, Any]) -> list[str]:
    return [f"--{flag}={v if isinstance(v, str) else json.dumps(v)}" for flag, v in flags.items()]


@dataclass
class _AttackChoice:
    """A new name drops the arguments that came with the last one, but never a flag of its own."""

    arguments: dict[str, Any] = field(default_factory=dict)
    from_flags: set[str] = field(default_factory=set)

    def choose(self, spec: object) -> None:
        given = {"name": spec} if isinstance(spec, str) else spec
        require(isinstance(given, dict), f"An attack is a name or a mapping, not {spec!r}.")
        assert isinstance(given, dict)
        before = self.arguments.get("name", "mumodig")
        if given.get("name", before) != before:
            self.arguments = {k: v for k, v in self.arguments.items() if k in self.from_flags}
        self.arguments |= given

    def set(self, key: str, value: object) -> None:
        if key == "name":
            self.choose({"name": value})
        else:
            self.arguments[key] = value
            self.from_flags.add(key)


def expand(parts: Parts, words: Sequence[str]) -> list[str]:
    """Configs are written out in order, and all that is said about the attack becomes one flag."""
    expanded, configs, attack = [], Configs(parts.presets), _AttackChoice()
    for flag, value in pairs(words):
        if value is None:
            expanded.append(flag)
        elif flag in CONFIG_FLAGS:
            for layer in configs.layers(value):
                _take_from(layer.get("model"), parts, attack)
                expanded.append(f"--config={json.dumps(layer, default=str)}")
        elif found := _ATTACK_FLAG.fullmatch(flag):
            parsed = parse_yaml(value, flag)
            attack.set(found[1], parsed) if found[1] else attack.choose(parsed)
        elif flag == "--model" and value.lstrip().startswith("{"):
            _take_from(model := parse_yaml(value, flag), parts, attack)
            expanded.append(f"--model={json.dumps(model, default=str)}")
        else:
            expanded.append(f"{flag}={parts.importable(value) if flag in _CLASS_FLAGS else value}")
    return expanded + as_words({"model.attack": attack.arguments} if attack.arguments else {})


def _take_from(model: object, parts: Parts, attack: _AttackChoice) -> None:
    if not isinstance(model, dict):
        return
    if "class_path" in model:
        model["class_path"] = parts.importable(str(model["class_path"]))
    for section in (model, model.get("init_args") or {}):
        if "attack" in section:
            attack.choose(section.pop("attack"))
