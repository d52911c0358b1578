"""From an attack's name or mapping to the attack, perhaps held to a budget of gradients."""

import copy
import json
from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from spillover.attacks.loop import MOST_STEPS, Attack
from spillover.attacks.methods import Preset, find_method, with_arguments
from spillover.attacks.rules import Rule
from spillover.attacks.views import View
from spillover.digests import code_digests
from spillover.errors import InputError, explain_failure, require, require_count
from spillover.models import Classifier

# Set by the run rather than by the specification.
_RUN_SETTINGS = {"model", "epsilon", "seed", "bf16", "compile"}
# The settings that say how many samples an attack takes, in the order in which they give way.
_SAMPLE_COUNTS = (
    *("copies", "neighbours", "transformations", "noises", "operators", "paths"),
    *("baselines", "points", "scales", "rivals"),
)


class AttackSpec:
    """A short name, or a mapping of `name` (short, or a class path) and the method's arguments.

    Without a name, the arguments are MuMoDIG's.
    """

    def __init__(self, spec: str | Mapping[str, Any]) -> None:
        arguments = {"name": spec} if isinstance(spec, str) else copy.deepcopy(dict(spec))
        self.name = str(arguments.pop("name", "mumodig"))
        self.method, defaults = _find_method(self.name)
        self.parser = ArgumentParser(exit_on_error=False)
        self.parser.add_class_arguments(self.method, skip=set(_RUN_SETTINGS))
        try:
            self.arguments = self.parser.parse_object(with_arguments(defaults, arguments))
        except ArgumentError as error:
            raise InputError(f"In the attack {self.name!r}: {error}") from error

    def build(self, surrogate: Classifier, **run_settings: Any) -> Attack:
        arguments = self.parser.instantiate(self.arguments).as_dict()
        return self.method(surrogate, **run_settings, **arguments)

    def describe(self) -> dict[str, Any]:
        """The full specification, defaults included."""
        dump = self.parser.dump(self.arguments, format="json", skip_none=False)
        return {"name": self.name, **json.loads(dump)}

    def title(self) -> str:
        """Its name, and any settings that differ from those of that name."""
        usual = AttackSpec(self.name).describe()
        changes = [f"{key} {own}" for key, own in self.describe().items() if own != usual[key]]
        return f"{self.name} ({', '.join(changes)})" if changes else self.name

    def identity(self) -> list[object]:
        """All that decides its images: its settings, and the code of any parts of the user's."""
        settings = self.describe()
        settings.pop("chunk_size", None)
        parts = [self.method, *map(resolve_name, _class_paths(settings))]
        if "." in str(settings.get("loss")) and isinstance(settings["loss"], str):
            parts.append(resolve_name(settings["loss"]))
        return [settings, self.method.revision, code_digests(parts)]

    def held_to(self, gradients: int, surrogate: Classifier) -> "AttackSpec":
        """An attack that costs too much first takes fewer samples in each of its usual steps, down
        to one. Then any attack takes as many steps as the budget allows."""
        require_count("gradients", gradients, MOST_STEPS)
        settings = self.describe()
        require("steps" in settings, f"{self.name} has no `steps` to fit to a budget of gradients.")

        def cost(**changes: int) -> int:
            return AttackSpec(settings | changes).build(surrogate).cost

        for name in _SAMPLE_COUNTS:
            count = settings.get(name)
            if isinstance(count, int) and count > 1 and (now := cost()) > gradients:
                least = cost(**{name: 1})  # The cost is linear in each count.
                if now > least:
                    settings[name] = max(1, 1 + (gradients - least) * (count - 1) // (now - least))
        first, second = cost(steps=1), cost(steps=2)
        require(
            first <= gradients, f"{self.name} needs at least {first} gradients, not {gradients}."
        )
        if second > first:
            settings["steps"] = 1 + (gradients - first) // (second - first)
        return AttackSpec(settings)


def code_of_parts(parts: object) -> list[str]:
    """Digests of the user's code among these views and rules, and those inside them."""
    if isinstance(parts, list | tuple):
        return [found for part in parts for found in code_of_parts(part)]
    if isinstance(parts, View | Rule):
        return code_digests([parts]) + code_of_parts(list(vars(parts).values()))
    return []


def _find_method(name: str) -> Preset:
    if "." not in name:
        return find_method(name)
    with explain_failure(f"Cannot import the attack {name!r}"):
        method = resolve_name(name)
    is_attack = isinstance(method, type) and issubclass(method, Attack)
    require(is_attack, f"{name} is not a subclass of spillover.Attack.")
    return method, {}


def _class_paths(settings: object) -> Iterator[str]:
    if isinstance(settings, dict) and "class_path" in settings:
        yield settings["class_path"]
    if isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from _class_paths(value)
