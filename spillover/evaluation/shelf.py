"""Models that are loaded and recognised once, however many runs use them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spillover.data.decoding import Size
from spillover.errors import InputError
from spillover.models import Classifier
from spillover.models.classes import Names
from spillover.models.identity import Identity
from spillover.models.loading import ModelSpec, Victim, VictimSpec, load_victim
from spillover.models.service import Service


@dataclass
class CleanAnswers:
    """One panel's answers, by the hash of an image's pixels."""

    labels: dict[int, list[int]] = field(default_factory=dict)
    foreign: dict[int, str] = field(default_factory=dict)


class Shelf:
    """
    Args:
        answers: A folder in which services' answers are kept.
        processes: How many processes share the services' limits.
    """

    def __init__(self, answers: Path | None = None, processes: int = 1) -> None:
        self.answers, self.processes = answers, processes
        self.clean_answers: dict[str, CleanAnswers] = {}
        self._models: dict[str, Victim] = {}
        self._identities: dict[tuple[int, Size | None], tuple[Victim, Identity]] = {}

    def victim(self, spec: VictimSpec, classes: Names | None) -> Victim:
        key = _key(spec) + (str(classes) if "clip:" in _key(spec) else "")
        if key not in self._models:
            self._models[key] = model = load_victim(spec, classes)
            if isinstance(model, Service):
                model.share(self.answers, self.processes)
        return self._models[key]

    def surrogate(self, spec: ModelSpec, classes: Names | None) -> Classifier:
        model = self.victim(spec, classes)
        if isinstance(model, Service):
            raise InputError(f"{model.name} gives only labels, so it cannot be a surrogate.")
        return model

    def identity(self, model: Victim, size: Size) -> Identity:
        if isinstance(model, Service):
            return model.identity
        key = (id(model), None if model.size else size)
        if key not in self._identities:  # The model stays, so that its id is not used again.
            self._identities[key] = model, Identity.of(model, size)
        return self._identities[key][1]


def _key(spec: object) -> str:
    """Settings by their value, and the caller's own objects by their identity."""
    if isinstance(spec, Sequence) and not isinstance(spec, str):
        return str([_key(member) for member in spec])
    return repr(spec) if isinstance(spec, str | Path | dict) else str(id(spec))
