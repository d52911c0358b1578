"""The one `test_step` and `predict_step`, for every source of adversarial images."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor, nn

from datamodules import Batch, ImageDataModule
from spillover.budget import WHITE, Budget, from_levels, linf, to_levels
from spillover.defenses import load_defense
from spillover.errors import require
from spillover.manifest import Goals, Origin
from spillover.metrics import NO_CLASS, Input, RecordKeeper, Records, Result, Victim, summarise
from spillover.models import Classifier, load_classifier
from spillover.models.classes import class_names, find_classes
from spillover.models.classifier import require_same_classes
from spillover.models.fingerprint import Identity
from spillover.models.loading import label
from spillover.precision import autocast

PRECISIONS = ("32-true", "bf16-mixed")

Spec = dict | str
"""A name or a mapping. Bare, since jsonargparse builds any class_path in a typed one."""


class Examples(NamedTuple):
    label: Tensor  # (batch,)
    target: Tensor  # (batch, goals)
    adversarial: Tensor  # (batch, goals, 3, height, width) uint8
    unclipped: Tensor  # the same, before the budget


class BenchmarkModule(LightningModule, ABC):
    """Makes each adversarial image once, and scores it on many victims.

    Models load in `setup`, so that a mistake in the settings or the data costs no download.
    """

    surrogate: Classifier
    origin: Origin
    records: Records
    results: list[Result]

    def __init__(
        self,
        surrogate: Spec | Sequence[Spec],
        victims: Sequence[Spec],
        defenses: Sequence[Spec],
        epsilon: float,
        inputs: Sequence[Input],
    ) -> None:
        super().__init__()
        self.surrogate_spec = surrogate
        self.victim_specs, self.defense_specs = _by_label(victims), _by_label(defenses)
        self.budget = Budget(epsilon)
        self.inputs: list[Input] = list(dict.fromkeys(["adversarial", *inputs]))
        self.victims, self.defenses = nn.ModuleList(), nn.ModuleList()
        self.victim_rows: list[Victim] = []
        self.keeper = RecordKeeper()
        self.notes: list[str] = []
        self._stage: str | None = None

    @abstractmethod
    def accept(self, stage: str, checkpoint: str | None) -> None:
        """Take the command line's `--ckpt_path`, or refuse the command, before anything loads."""

    @abstractmethod
    def prepare(self, stage: str) -> Origin:
        """Load whatever `generate` needs, and say what it will do."""

    @abstractmethod
    def generate(self, clean: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        """Float images (batch, goals, 3, height, width), which may exceed the budget."""

    @property
    def data(self) -> ImageDataModule:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        if stage == self._stage:
            return
        require(
            self.trainer.precision in PRECISIONS,
            f"precision must be 32-true or bf16-mixed, not {self.trainer.precision}.",
        )
        self.surrogate = load_classifier(self.surrogate_spec)
        if self.data.size is None:
            assert self.surrogate.size is not None
            self.data.size = (self.surrogate.size[0], self.surrogate.size[1])
        files = self.data.files
        self.origin = files.origin if files and files.origin else self.prepare(stage)
        if files:
            self._adopt_files()
        if stage != "predict" and len(self.data.evaluation):
            self._load_victims(required=stage == "test")
        self._check_classes()
        self._stage = stage

    def resolve_targets(self, targets: Sequence[int | str] | str | None) -> Goals:
        if targets is None:
            return None
        if targets == "data":
            require(
                self.data.evaluation.targets,
                "targets is 'data', but the data has no targeted_label or TargetClass column.",
            )
            return "data"
        names = class_names(self.surrogate)
        return list(range(len(names))) if targets == "all" else find_classes(targets, names)

    def _adopt_files(self) -> None:
        assert self.data.files
        require(
            self.inputs == ["adversarial"], "Files can only be scored as they are; unset inputs."
        )
        if self.data.files.origin is None:
            self.origin = replace(self.origin, attack={"name": "files made elsewhere"})
            require(
                not isinstance(self.origin.targets, list) or len(self.origin.targets) == 1,
                "Files made elsewhere have one target each; pass one class as --model.targets.",
            )
            self.notes.append(
                f"The files' surrogate is taken to be {self.surrogate.name} (--model.surrogate)."
            )
        elif self.origin.targets == "data":
            self.resolve_targets("data")
        self.budget = Budget(self.origin.epsilon)

    def _load_victims(self, required: bool) -> None:
        require(self.victim_specs or not required, "There are no victims to score.")
        self.defenses = nn.ModuleList(map(load_defense, self.defense_specs.values()))
        victims = {name: load_classifier(spec) for name, spec in self.victim_specs.items()}
        self.victims = nn.ModuleList(victims.values())
        surrogate = self.origin.surrogate
        white_box = {
            name: Identity.of(v).shares_weights_with(surrogate) for name, v in victims.items()
        }
        self.victim_rows = [
            Victim(name, victim.name, white_box[name], defense)
            for defense in (None, *self.defense_specs)
            for name, victim in victims.items()
        ]

    def _check_classes(self) -> None:
        listing = self.data.evaluation
        models: list[Any] = [*self.victims]
        if not (self.data.files and listing.labels):
            models.insert(0, self.surrogate)
        count = require_same_classes(models)
        for classes in (listing.labels, listing.targets):
            for name, index in zip(listing.names, classes or [], strict=False):
                require(
                    index < count,
                    f"{name} has class {index}, but the models' classes are 0 to {count - 1}.",
                )

    def predict_step(self, batch: Batch) -> Examples:
        labels = batch.label
        if not self.data.evaluation.labels:
            labels = self.surrogate.predict(from_levels(batch.clean))
        goals = self.origin.targets
        if goals == "data":
            targets = batch.target[:, None]
        else:
            targets = labels.new_tensor(goals or [NO_CLASS]).expand(len(labels), -1)
        if self.data.files:
            return Examples(labels, targets, batch.adversarial, batch.adversarial)
        unclipped = self.generate(batch.clean, labels, targets)
        adversarial = self.budget.enforce(unclipped, batch.clean[:, None])
        return Examples(labels, targets, adversarial, to_levels(unclipped))

    def test_step(self, batch: Batch) -> dict[str, Any]:
        examples = self.predict_step(batch)
        shown = torch.stack([self.show(kind, examples, batch.clean) for kind in self.inputs], 2)
        predictions = [self._classify(images) for images in shown.flatten(1, 2).unbind(1)]
        self.keeper.update(
            Records(
                image=batch.image,
                label=examples.label,
                target=examples.target,
                linf=linf(shown, batch.clean[:, None, None]).long(),
                clean_prediction=self._classify(batch.clean),
                prediction=torch.stack(predictions, 1).unflatten(1, shown.shape[1:3]),
            )
        )
        return {"examples": examples}

    def show(self, kind: Input, examples: Examples, clean: Tensor) -> Tensor:
        """uint8 images of one kind. A perturbation is stretched from [-ε, ε] to [0, 1]."""
        if kind != "perturbation":
            return getattr(examples, kind)
        change = from_levels(examples.adversarial) - from_levels(clean[:, None])
        return to_levels(0.5 + change * WHITE / (2 * max(self.budget.levels, 1)))

    def _classify(self, levels: Tensor) -> Tensor:
        """(batch, victim rows). Each defence runs once for all the victims."""
        images = from_levels(levels)
        with autocast(self.device, bf16=False):
            versions = [images, *(defense(images) for defense in self.defenses)]
        victims: list[Any] = [*self.victims]
        return torch.stack([v.predict(version) for version in versions for v in victims], 1)

    def on_test_epoch_end(self) -> None:
        self.score("test")

    def score(self, stage: str) -> None:
        self.records = self.keeper.collect()
        targets = self.origin.targets if isinstance(self.origin.targets, list) else []
        self.results = summarise(
            self.records, self.victim_rows, self.inputs, targets, self.budget.levels
        )
        scalars = {}
        for row in self.results:
            if row.target is None:
                suffix = "" if row.input == "adversarial" else f"_{row.input}"
                victim = row.victim + (f" behind {row.defense}" if row.defense else "")
                scalars[f"{stage}_asr{suffix}/{victim}"] = row.asr
                scalars[f"{stage}_clean_accuracy/{victim}"] = row.clean_accuracy
        self.log_scalars(scalars)

    def log_scalars(self, scalars: dict[str, float]) -> None:
        """Log against optimiser updates, where `self.log` would count batches."""
        for logger in self.loggers:
            logger.log_metrics(scalars, self.global_step)


def _by_label(specs: Sequence[Spec]) -> dict[str, Spec]:
    labels = [label(spec) for spec in specs]
    require(len(set(labels)) == len(labels), f"A name is listed twice in {labels}.")
    return dict(zip(labels, specs, strict=True))
