"""From `--model.attack` to an attack."""

import copy
import json
from pkgutil import resolve_name
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from spillover.attacks import Attack
from spillover.attacks.methods import Method, find_method, with_arguments
from spillover.errors import InputError, explain_failure
from spillover.models import Classifier

# Set by the run rather than by the specification.
_RUN_SETTINGS = {"model", "epsilon", "seed", "bf16", "compile"}


class AttackSpec:
    """A short name, or a mapping of `name` (short, or a class path) and the method's arguments.

    Without a name, the arguments are MuMoDIG's.
    """

    def __init__(self, spec: str | dict[str, Any]) -> None:
        arguments = {"name": spec} if isinstance(spec, str) else copy.deepcopy(spec)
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


def _find_method(name: str) -> Method:
    if "." not in name:
        return find_method(name)
    with explain_failure(f"Cannot import the attack {name!r}"):
        return resolve_name(name), {}
