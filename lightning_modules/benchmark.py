"""The one `test_step` and `predict_step`, for every source of adversarial images."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor

from datamodules import Batch, ImageDataModule
from spillover.budget import Budget, from_levels, to_levels
from spillover.draws import Draws
from spillover.errors import require
from spillover.evaluation.distortion import linf, psnr, ssim
from spillover.evaluation.metrics import NO_CLASS, Input, RecordKeeper, Records, Result, summarise
from spillover.evaluation.panel import Panel
from spillover.models import Classifier, load_classifier
from spillover.models.classes import class_names, find_classes
from spillover.models.classifier import require_same_classes
from spillover.models.fingerprint import Identity
from spillover.runs.journal import Columns, Journal
from spillover.runs.manifest import Goals, Origin

Spec = dict | str
"""A name or a mapping. Bare, since jsonargparse builds any class_path in a typed one."""


class Examples(NamedTuple):
    """A batch, attacked towards one goal. Each is uint8, of shape (batch, 3, height, width)."""

    clean: Tensor
    adversarial: Tensor
    unclipped: Tensor
    epsilon: int

    def show(self, kind: Input) -> Tensor:
        """A perturbation is stretched from [-ε, ε] to [0, 1]."""
        if kind != "perturbation":
            return getattr(self, kind)
        change = self.adversarial.float() - self.clean.float()
        return to_levels(0.5 + change / (2 * max(self.epsilon, 1)))


class BenchmarkModule(LightningModule, ABC):
    """Makes each adversarial image once, and scores it on many victims.

    Models load in `setup`, so that a mistake in the settings or the data costs no download.
    """

    SHOWN_IMAGES, SHOWN_GOALS = 8, 4
    """How much the pictures and the report show."""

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
        self.panel = Panel(victims, defenses)
        self.budget = Budget(epsilon)
        self.inputs: list[Input] = list(dict.fromkeys(["adversarial", *inputs]))
        self.keeper = RecordKeeper()
        self.notes: list[str] = []
        self.journal: Journal | None = None
        self.writers: list[Callable[[Batch, int, Examples], None]] = []
        self._stage: str | None = None

    @abstractmethod
    def accept(self, stage: str, checkpoint: str | None) -> None:
        """Take the command line's `--ckpt_path`, or refuse the command, before anything loads."""

    @abstractmethod
    def prepare(self, stage: str) -> Origin:
        """Load whatever `generate` needs, and say what it will do."""

    @abstractmethod
    def generate(self, clean: Tensor, labels: Tensor, targets: Tensor) -> Iterator[Tensor]:
        """Float images, which may exceed the budget, for each column of `targets` in turn."""

    def default_batch_size(self) -> int:
        return self.data.batch_size

    @property
    def bf16(self) -> bool:
        return self.trainer.precision == "bf16-mixed"

    @property
    def data(self) -> ImageDataModule:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        if stage == self._stage:
            return
        self.surrogate = load_classifier(self.surrogate_spec)
        if self.data.size is None:
            assert self.surrogate.size is not None
            self.data.size = (self.surrogate.size[0], self.surrogate.size[1])
        self.data.batch_size = self.data.given_batch_size or self.default_batch_size()
        files = self.data.files
        self.origin = files.origin if files and files.origin else self.prepare(stage)
        if files:
            self._adopt_files()
        if stage != "predict" and len(self.data.evaluation):
            require(self.panel.victim_specs or stage != "test", "There are no victims to score.")
            self.panel.load(self.origin.surrogate)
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
        require(
            self.data.evaluation.labels
            or Identity.of(self.surrogate).fingerprint == self.origin.surrogate.fingerprint,
            f"The images have no labels, so scoring needs the predictions of the files' surrogate. "
            f"Pass {self.origin.surrogate.weights} as --model.surrogate.",
        )
        self.budget = Budget(self.origin.epsilon)

    def _check_classes(self) -> None:
        listing = self.data.evaluation
        models = [*self.panel.victims]
        if not (self.data.files and listing.labels):
            models.insert(0, self.surrogate)
        count = require_same_classes(models)
        for classes in (listing.labels, listing.targets):
            for name, index in zip(listing.names, classes or [], strict=False):
                require(
                    index < count,
                    f"{name} has class {index}, but the models' classes are 0 to {count - 1}.",
                )

    def predict_step(self, batch: Batch) -> Columns:
        """Hand each goal's images to the writers as they are made, so that none pile up."""
        if self.journal and (kept := self.journal.find(batch.image)):
            return kept
        labels, targets = self._classes(batch)
        for goal, examples in enumerate(self._examples(batch, labels, targets)):
            for write in self.writers:
                write(batch, goal, examples)
        columns = {"image": batch.image, "label": labels, "target": targets}
        self._keep(columns)
        return columns

    def test_step(self, batch: Batch, batch_idx: int) -> dict[str, Any] | None:
        """Returns the examples that are to be pictured, if any."""
        first = self.trainer.is_global_zero and batch_idx * self.data.batch_size < self.SHOWN_IMAGES
        if self.journal and not first and (kept := self.journal.find(batch.image)):
            self.keeper.update(Records(**kept))
            return None
        labels, targets = self._classes(batch)
        outcomes, pictured = [], []
        for goal, examples in enumerate(self._examples(batch, labels, targets)):
            outcomes.append(self._outcome(examples))
            if first and goal < self.SHOWN_GOALS:
                pictured.append(examples)
        pixels = Draws.for_images(0, batch.clean).keys
        records = Records(
            image=batch.image,
            pixels=pixels.to(self.device),
            label=labels,
            target=targets,
            clean_prediction=self.panel.classify_clean(batch.clean, pixels.tolist()),
            **{name: torch.stack([one[name] for one in outcomes], 1) for name in outcomes[0]},
        )
        self.keeper.update(records)
        self._keep(records._asdict())
        return {"examples": pictured} if pictured else None

    def _classes(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The labels, and the (batch, goals) targets."""
        labels, goals = batch.label, self.origin.targets
        if not self.data.evaluation.labels:
            labels = self.surrogate.predict(from_levels(batch.clean))
        if goals == "data":
            return labels, batch.target[:, None]
        return labels, labels.new_tensor(goals or [NO_CLASS]).expand(len(labels), -1)

    def _examples(self, batch: Batch, labels: Tensor, targets: Tensor) -> Iterator[Examples]:
        clean, epsilon = batch.clean, self.budget.levels
        if self.data.files:
            for read in self.data.files.read(batch.image.tolist()):
                read = read.to(self.device)
                yield Examples(clean, read, read, epsilon)
            return
        for unclipped in self.generate(clean, labels, targets):
            yield Examples(
                clean, self.budget.enforce(unclipped, clean), to_levels(unclipped), epsilon
            )

    def _outcome(self, examples: Examples) -> Columns:
        shown = [examples.show(kind) for kind in self.inputs]
        return {
            "linf": torch.stack([linf(images, examples.clean) for images in shown], 1),
            "psnr": psnr(examples.adversarial, examples.clean),
            "ssim": ssim(examples.adversarial, examples.clean),
            "prediction": torch.stack([self.panel.classify(images) for images in shown], 1),
        }

    def owns(self, images: Tensor) -> Tensor:
        """Which of a batch's images are this process's own, and not padding."""
        return images % self.trainer.world_size == self.trainer.global_rank

    def _keep(self, columns: Columns) -> None:
        own = self.owns(columns["image"])
        if self.journal and own.any():
            self.journal.keep({name: column[own] for name, column in columns.items()})

    def on_test_epoch_end(self) -> None:
        self.score("test")

    def score(self, stage: str) -> None:
        self.records = self.keeper.collect()
        targets = self.origin.targets if isinstance(self.origin.targets, list) else []
        self.results = summarise(
            self.records, self.panel.rows, self.inputs, targets, self.budget.levels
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
