"""The one `test_step` and `predict_step`, for every source of adversarial images."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch

from spillover.budget import whole_levels
from spillover.data.datasets import Batch
from spillover.data.decoding import Size
from spillover.data.image_set import images_digest
from spillover.digests import code_digests, digest
from spillover.errors import require
from spillover.evaluation.assembly import DEFAULT_SURROGATE, Cast
from spillover.evaluation.benchmark import Benchmark
from spillover.evaluation.panel import by_label, load_defenses
from spillover.evaluation.records import Input, Records
from spillover.evaluation.report import Report
from spillover.evaluation.sources import Source
from spillover.evaluation.task import Targets
from spillover.models import Classifier
from spillover.precision import autocast
from spillover.runs.roles import Demand, ExampleSink, Predicted, Scored
from spillover.runs.signature import Signature

from .base import ScoringModule, Spec


class BenchmarkModule(ScoringModule, ABC):
    """Makes each adversarial image once, and scores it on many victims."""

    incidental: ClassVar[tuple[str, ...]] = (
        *("surrogate", "victims", "defenses", "targets", "inputs", "compile", "allow_chance"),
    )
    """Settings that change no image, or that a signature covers by what they resolve to."""

    def __init__(
        self,
        settings: Mapping[str, object],
        *,
        surrogate: Spec | Sequence[Spec] | None,
        victims: Sequence[Spec],
        defenses: Sequence[Spec],
        epsilon: float,
        targets: Targets,
        inputs: Sequence[Input],
        allow_chance: bool,
        seed: int,
    ) -> None:
        by_label(victims), by_label(defenses)  # Refuse a secret or a repeated name at once.
        super().__init__(settings, seed)
        # In a tuple, since a module would be registered as a part of this one.
        self._specs = (surrogate, victims, defenses)
        self.epsilon, self.targets = whole_levels(epsilon), targets
        self.inputs, self.allow_chance = inputs, allow_chance
        self.notes: list[str] = []
        self._benchmark: Benchmark | None = None
        self._report: Report | None = None
        self._set_up_for: tuple[str, int] | None = None

    @abstractmethod
    def source(self, stage: str, cast: Cast) -> Source | None:
        """Load whatever makes the images. None if that must wait for a checkpoint."""

    def attack_settings(self) -> dict[str, Any] | None:
        """An iterative attack's, in full."""
        return None

    def benchmark(self) -> Benchmark:
        require(
            self._benchmark,
            "There are no trained weights. Pass --ckpt_path RUN/checkpoints/last.ckpt.",
        )
        assert self._benchmark
        return self._benchmark

    def report(self) -> Report:
        """The last test's or validation's."""
        require(self._report, "Nothing has been scored yet.")
        assert self._report
        return self._report

    def demand(self) -> Demand:
        return Demand(self.cast.task.size)

    def load_models(self, stage: str, size: Size | None = None) -> Cast:
        (surrogate, victims, _), self.stage = self._specs, stage
        images = self.images()
        # Saved files need a surrogate only for the labels that their images may lack.
        if surrogate is None and not (images and images.files and images.listing.labels):
            surrogate = DEFAULT_SURROGATE
        require(victims or stage != "test", "There are no victims to score.")
        scored = stage != "predict" and (images is None or len(images) > 0)
        self.cast = Cast.load(images, surrogate, victims if scored else (), self.shelf, size)
        return self.cast

    def signature(self, stage: str) -> Signature:
        cast, images = self.cast, self.images()
        assert images
        listing, task, testing = images.listing, cast.task, stage == "test"
        defenses = load_defenses(self._specs[2] if testing else (), task.size)
        parts = {
            "command": stage,
            "model settings": self.deciding_settings(),
            "seed": self.seed,
            "precision": self.trainer.precision,
            "images": [images_digest(images), task.size],
            "labels": [task.numbers(listing.labels), task.numbers(listing.targets), task.names],
            "defenses": [
                [one.contents for one in defenses.values()],
                sorted(self.inputs) * testing,
            ],
        }
        victims = [cast.shelf.identity(victim, task.size) for victim in cast.victims.values()]
        models = {"surrogate": [cast.identity] if cast.identity else [], "victims": victims}
        return Signature({name: digest(part) for name, part in parts.items()}, models)

    def deciding_settings(self) -> dict[str, object]:
        settings = {k: v for k, v in self.hparams.items() if k not in (*self.incidental, "seed")}
        own = [type(self).__name__, code_digests([type(self)])]
        return settings | {
            "module": own,
            "epsilon": self.epsilon,
            "targets": self.cast.task.goals(self.targets),
        }

    def setup(self, stage: str) -> None:
        super().setup(stage)
        images = self.images()
        if images is None:  # A caller's loader shows its images' size with the first batch.
            self._benchmark, self._set_up_for = None, None
        elif self._set_up_for != (stage, id(images)):
            self.assemble(stage)
            self._set_up_for = (stage, id(images))

    @torch.inference_mode(False)
    def assemble(self, stage: str, size: Size | None = None) -> None:
        with autocast(self.root_device, bf16=False):
            cast, self.notes = self.load_models(stage, size), []
            files = cast.images.files if cast.images else None
            source = self._saved(cast) if files else self.source(stage, cast)
            self._benchmark = (
                None
                if source is None
                else cast.benchmark(
                    source,
                    self._specs[2] if cast.victims else (),
                    inputs=self.inputs,
                    notes=self.notes,
                    allow_chance=self.allow_chance,
                )
            )
            if self._benchmark and stage in ("test", "predict"):
                self._benchmark.preview(self.root_device, None if files else self.attacked(cast))

    def attacked(self, cast: Cast) -> Classifier | None:
        """The model that must be right about the clean images for the source to work."""
        return None

    def test_step(self, batch: object, batch_idx: int, dataloader_idx: int = 0) -> Scored:
        ready = self._ready(batch, dataloader_idx, "test")
        records, examples = self.benchmark().score(ready)
        self.keep(records)
        return {"rows": records, "examples": examples}

    def predict_step(self, batch: object, batch_idx: int, dataloader_idx: int = 0) -> Predicted:
        ready = self._ready(batch, dataloader_idx, "predict")
        callbacks = getattr(self.trainer, "callbacks", ())
        sinks = [callback for callback in callbacks if isinstance(callback, ExampleSink)]
        (attempts, made), kept = self.benchmark().attack(ready), []
        for goal, examples in enumerate(made):
            for sink in sinks:
                sink.on_examples(ready, goal, examples)
            kept += [] if sinks else [examples.adversarial]
        self.keep(attempts)
        return Predicted(attempts, torch.stack(kept, 1) if kept else None)

    def on_test_epoch_end(self) -> None:
        self.summarise("test", self.trainer.test_dataloaders)

    def on_predict_epoch_end(self) -> None:
        self.gather(self.trainer.predict_dataloaders)

    def summarise(self, stage: str, loader: object) -> None:
        self.gather(loader)
        records = self.gathered()
        assert isinstance(records, Records)
        self._report = self.benchmark().report(records, checked=stage == "test")
        scalars = {}
        for row in self._report.results:
            if row.target is None:
                suffix = "" if row.input == "adversarial" else f"_{row.input}"
                victim = row.victim + (f" behind {row.defense}" if row.defense else "")
                scalars[f"{stage}_asr{suffix}/{victim}"] = row.asr
                if row.clean_accuracy is not None:
                    scalars[f"{stage}_clean_accuracy/{victim}"] = row.clean_accuracy
        if stage == "val":
            self.log_scalars(scalars)
        # For `trainer.test`'s result, and for callbacks that monitor a figure.
        self.log_dict(scalars, logger=None if stage == "test" else False, sync_dist=True)

    def _ready(self, item: object, dataloader_idx: int, stage: str) -> Batch:
        batch = self.as_batch(item, dataloader_idx)
        if self._benchmark is None and not self.supplier():
            self.assemble(stage, (batch.clean.shape[2], batch.clean.shape[3]))
        return batch

    def _saved(self, cast: Cast) -> Source:
        require(
            set(self.inputs) <= {"adversarial"},
            "Files can only be scored as they are; unset inputs.",
        )
        stated = None if self._specs[0] is None else cast.identity
        source = cast.saved(stated, self.epsilon, self.targets)
        origin = source.origin
        goals = self.targets and cast.task.goals(self.targets)
        require(
            self.epsilon in (16, origin.epsilon) and goals in (None, origin.targets),
            f"The files were made with epsilon {origin.epsilon} and targets {origin.targets}, "
            f"and are scored as that. Leave those two settings out.",
        )
        return source
