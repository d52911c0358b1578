"""The victims, each undefended and behind every defence."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from spillover.budget import from_levels, to_levels
from spillover.data.datasets import NO_CLASS
from spillover.data.decoding import Size
from spillover.defenses import DefenseSpec, load_defense
from spillover.digests import digest
from spillover.errors import explain_failure, require
from spillover.evaluation.rates import Seat
from spillover.evaluation.shelf import CleanAnswers, Shelf
from spillover.evaluation.task import FIRST_FOREIGN, Task
from spillover.models import Classifier
from spillover.models.identity import Identity, contents, probe
from spillover.models.loading import Victim, VictimSpec, label
from spillover.models.probes import probe_images, seeded
from spillover.models.service import MOST_LABELS, Service
from spillover.precision import strict_float32
from spillover.runs.manifest import Goals

Spec = TypeVar("Spec", bound=VictimSpec)


def by_label(specs: Sequence[Spec]) -> dict[str, Spec]:
    """Unnamed modules of one class are told apart by a number."""
    labelled: dict[str, Spec] = {}
    for spec in specs:
        name = label(spec)
        if name in labelled and callable(spec):
            name = f"{name} {len(labelled) + 1}"
        require(name not in labelled, f"{name!r} is listed twice. Give each a `name` of its own.")
        labelled[name] = spec
    return labelled


@dataclass
class Defense:
    module: nn.Module
    contents: str
    is_random: bool


def load_defenses(specs: Sequence[DefenseSpec], size: Size) -> dict[str, Defense]:
    defenses = {}
    for name, spec in by_label(specs).items():
        module = load_defense(spec).cpu()
        with explain_failure(f"The defence {name} fails on images of {size[0]} × {size[1]}"):
            probed = probe(module, probe_images(size)[:2], f"The defence {name}")
        arguments = spec.get("init_args", {}) if isinstance(spec, dict) else {}
        # A path may move, and what it holds is among the module's tensors.
        settings = {k: repr(v) for k, v in arguments.items() if not os.path.exists(str(v))}  # noqa: PTH110
        defenses[name] = Defense(
            module, digest([contents(module), settings]), probed.needs_lone_images
        )
    return defenses


class Panel:
    """Gives every victim's labels by the run's numbers, in float32.

    A model that draws random numbers is seeded by the clean image, so that it answers alike every
    time, and differently only where the attack made it.
    """

    def __init__(
        self,
        victims: dict[str, Victim],
        defenses: Sequence[DefenseSpec],
        *,
        task: Task,
        goals: Goals,
        surrogate: Identity | None,
        shelf: Shelf,
    ) -> None:
        self.victims, self.task = victims, task
        self.identities = {name: shelf.identity(v, task.size) for name, v in victims.items()}
        self.defenses = load_defenses(defenses, task.size)
        self.seats = [
            Seat(
                victim=name,
                weights=victim.name,
                defense=defense,
                white_box=bool(
                    surrogate and surrogate.shares_a_function_with(self.identities[name])
                ),
                labels_only=isinstance(victim, Service),
            )
            for defense in (None, *self.defenses)
            for name, victim in victims.items()
        ]
        held = [one.contents for one in self._everyone().values()]
        key = digest([held, list(map(id, victims.values())), task.names, task.data_classes])
        self._clean = shelf.clean_answers.setdefault(key, CleanAnswers())
        self._numbers = {
            name: self._numbered(task.meet(victim, goals))
            for name, victim in victims.items()
            if isinstance(victim, Classifier)
        }

    def answers(self, levels: Tensor, pixels: list[int], only: Seat | None = None) -> Tensor:
        """(batch, seats, labels) on the host, the likeliest first. `pixels` hash the clean
        images."""
        columns = []
        for name in [only.defense] if only else (None, *self.defenses):
            images = from_levels(levels)
            if name:  # Once for all the victims.
                defense = self.defenses[name]
                with strict_float32(levels.device), torch.no_grad():
                    module = defense.module.to(levels.device)
                    images = _apply(module, images, pixels, alone=defense.is_random)
            for victim in [only.victim] if only else self.victims:
                columns.append(self._answer(victim, images, pixels))
        return torch.stack(columns, 1)

    def clean_predictions(self, levels: Tensor, pixels: list[int]) -> Tensor:
        """(batch, seats). Each image is asked about once."""
        known = self._clean.labels
        if new := [row for row, key in enumerate(pixels) if key not in known]:
            keys = [pixels[row] for row in new]
            known.update(zip(keys, self.answers(levels[new], keys)[..., 0].tolist(), strict=True))
        return torch.tensor([known[key] for key in pixels])

    def foreign(self, *predictions: Tensor) -> dict[int, str]:
        numbers = torch.cat([one.flatten() for one in predictions]).unique().tolist()
        return {
            number: self._clean.foreign[number] for number in numbers if number >= FIRST_FOREIGN
        }

    def notes(self) -> list[str]:
        return [
            f"{name} is random. Each image's clean and adversarial versions got the same draws."
            for name, one in self._everyone().items()
            if one.is_random
        ]

    def _everyone(self) -> dict[str, Identity | Defense]:
        return {**self.identities, **self.defenses}

    def _answer(self, name: str, images: Tensor, pixels: list[int]) -> Tensor:
        victim, answers = self.victims[name], torch.full((len(images), MOST_LABELS), NO_CLASS)
        if isinstance(victim, Classifier):
            alone = self.identities[name].needs_lone_images
            found = _apply(victim.to(images.device).predict, images, pixels, alone)
            answers[:, 0] = self._numbers[name][found.cpu()]
            return answers
        for row, labels in zip(answers, victim.answers(to_levels(images)), strict=True):
            row[: len(labels)] = self._numbered(tuple(self._name(victim, one) for one in labels))
        return answers

    def _name(self, service: Service, answer: int | str) -> str:
        """An index is the service's own if it has names, or else the data's, or else the run's."""
        names = service.classes or self.task.data_classes or self.task.names
        if isinstance(answer, str) and (answer in names or not answer.isdecimal()):
            return answer
        return names[int(answer)] if 0 <= int(answer) < len(names) else f"class {answer}"

    def _numbered(self, names: tuple[str, ...]) -> Tensor:
        if names == self.task.names:
            return torch.arange(len(names))
        numbers = list(map(self.task.number, names))
        self._clean.foreign |= dict(zip(numbers, names, strict=True))
        return torch.tensor(numbers)


def _apply(
    function: Callable[[Tensor], Tensor], images: Tensor, seeds: list[int], alone: bool
) -> Tensor:
    if not alone:
        return function(images)
    outputs = []
    for image, seed in zip(images.split(1), seeds, strict=True):
        with seeded(seed, images.device):
            outputs.append(function(image))
    return torch.cat(outputs)
