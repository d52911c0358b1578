"""What Dual-Flow and the generators share: starting weights, updates and checkpoints."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from datamodules import Batch, TrainingBatch
from datamodules.module import run_seed
from lightning_modules.benchmark import BenchmarkModule, Spec
from spillover.draws import Draws
from spillover.errors import first_few, require
from spillover.evaluation.metrics import Input
from spillover.models.classes import class_names
from spillover.models.fingerprint import Identity
from spillover.runs.manifest import Origin
from spillover.trained import HEADER_KEY, Trainable, TrainedWeights

Targets = Literal["all"] | Sequence[int | str]
PAPER_TARGETS = (150, 426, 843, 715, 952, 507, 590, 62)


class TrainedModule(BenchmarkModule):
    """A targeted attack that `fit` trains. Checkpoints hold only what was trained."""

    fixed_for_fine_tuning: ClassVar[tuple[str, ...]]
    """The recipe's settings that must be those of any weights that are loaded."""
    fixed_for_sampling: ClassVar[tuple[str, ...]]
    """Those that must also match in `test` and `predict`."""
    free_for_sampling: ClassVar[tuple[str, ...]]
    """Those that may differ there, with a note, but not on resuming."""

    def __init__(
        self,
        recipe: Any,
        surrogate: Spec | Sequence[Spec],
        victims: Sequence[Spec],
        defenses: Sequence[Spec],
        targets: Targets,
        inputs: Sequence[Input],
        weights: str | None,
        mask_share: float,
    ) -> None:
        super().__init__(surrogate, victims, defenses, recipe.epsilon, inputs)
        require(0 <= mask_share < 1, f"mask_share must be in [0, 1), not {mask_share}.")
        self.automatic_optimization = False
        self.strict_loading = False  # `on_load_checkpoint` loads and checks the weights itself.
        self.recipe, self.targets, self.mask_share = recipe, targets, mask_share
        self.weights_path = weights
        self.resuming = False

    @abstractmethod
    def build(self, stage: str, start: TrainedWeights | None) -> None:
        """Make the networks of `self.recipe`."""

    @property
    @abstractmethod
    def trainable(self) -> Trainable: ...

    @property
    def updates_per_batch(self) -> int:
        return 1

    def describe(self) -> dict[str, Any]:
        return {"name": self.recipe.kind, **asdict(self.recipe)}

    def accept(self, stage: str, checkpoint: str | None) -> None:
        self.resuming = stage == "fit" and checkpoint is not None
        require(
            not (self.resuming and str(checkpoint).endswith(".safetensors")),
            f"{checkpoint} has no optimiser state to resume. Fine-tune it with --model.weights.",
        )
        self.weights_path = checkpoint or self.weights_path

    def setup(self, stage: str) -> None:
        if stage != self._stage:
            self._start = self._starting_weights(stage)
        super().setup(stage)

    def _starting_weights(self, stage: str) -> TrainedWeights | None:
        """Read and check them before any model loads."""
        if self._stage == "fit":  # Scoring after training, in one process.
            return self.trained_weights()
        if self.weights_path is None:
            require(
                stage == "fit" or self.data.files,
                "There are no trained weights. Pass --ckpt_path RUN/checkpoints/last.ckpt.",
            )
            require(
                stage != "fit" or not self.mask_share,
                "Masked fine-tuning needs multi-target weights. Pass them as --model.weights.",
            )
            return None
        start = TrainedWeights.read(self.weights_path, type(self.recipe))
        fixed = self.fixed_for_fine_tuning
        fixed += self.fixed_for_sampling if self.resuming or stage != "fit" else ()
        fixed += self.free_for_sampling if self.resuming else ()
        for setting in fixed:
            trained, asked = getattr(start.recipe, setting), getattr(self.recipe, setting)
            require(
                trained == asked,
                f"{self.weights_path} was trained with {setting} {trained}, not {asked}. "
                f"Pass its run's config.yaml as --config.",
            )
        return start

    def prepare(self, stage: str) -> Origin:
        targets, names = self.resolve_targets(self.targets), class_names(self.surrogate)
        assert isinstance(targets, list)
        surrogate, start = Identity.of(self.surrogate), self._start
        self.recipe = replace(self.recipe, targets={target: names[target] for target in targets})
        if start and stage != "fit":
            surrogate = start.surrogate
            self._adopt_trained_targets(start.recipe)
        if start and self.resuming:
            require(
                list(start.recipe.targets) == targets
                and start.surrogate.fingerprint == surrogate.fingerprint,
                f"{self.weights_path} was trained on {start.surrogate.weights} for the targets "
                f"{first_few(list(start.recipe.targets), 8)}, and resumes only with those.",
            )
        if not self.data.files:
            self.build(stage, start)
            if start:
                start.load_into(self.trainable)
        if stage == "fit":
            self.surrogate = self.surrogate.for_gradients()
        return Origin(self.describe(), surrogate, self.budget.levels, targets)

    def _adopt_trained_targets(self, trained: Any) -> None:
        unknown = [target for target in self.recipe.targets if target not in trained.targets]
        require(
            not unknown,
            f"{self.weights_path} was trained for the targets "
            f"{first_few(list(trained.targets), 8)}, not {first_few(unknown, 8)}. "
            f"Pass those as --model.targets.",
        )
        self.recipe = replace(self.recipe, targets=trained.targets)
        for setting in self.free_for_sampling:
            before, now = getattr(trained, setting), getattr(self.recipe, setting)
            if before != now:
                self.notes.append(f"Trained with {setting} {before:g}; sampled with {now:g}.")

    def draws_for(self, batch: TrainingBatch) -> Draws:
        """Keyed by place in the training stream, so that processes differ and resuming is exact."""
        positions = (str(position).encode() for position in batch.position.tolist())
        return Draws.for_ids(run_seed(), positions, self.device)

    def update(self, loss: Tensor, max_norm: float = math.inf, **more: Tensor) -> dict[str, float]:
        """One optimiser update. Returns its figures, averaged over the processes."""
        optimizer: Any = self.optimizers()
        self.manual_backward(loss)
        norm = torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], max_norm)
        figures = {"loss": loss.detach(), "gradient_norm": norm, **more}
        # After the average, all the processes stop together or not at all.
        averages = self.trainer.strategy.reduce(torch.stack(list(figures.values()))).tolist()
        require(
            all(map(math.isfinite, averages)),
            f"The loss or its gradient is not finite at update {self.global_step + 1}. "
            f"Training stopped without applying it; any saved checkpoint is intact.",
        )
        optimizer.step()
        optimizer.zero_grad()
        return dict(zip(figures, averages, strict=True))

    def log_batch(self, updates: Sequence[dict[str, float]]) -> None:
        means = {name: fmean(update[name] for update in updates) for name in updates[0]}
        self.log_scalars({f"train/{name}": value for name, value in means.items()})
        shown = {"loss": means["loss"], "updates": float(self.global_step)}
        self.log_dict(shown, prog_bar=True, logger=False)

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any] | None:
        return self.test_step(batch, batch_idx) if self.panel.victims else None

    def on_validation_epoch_end(self) -> None:
        if self.panel.victims:
            self.score("val")

    def trained_weights(self) -> TrainedWeights:
        return TrainedWeights.of(self.trainable, self.recipe, self.origin.surrogate)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trained = self.trained_weights()
        checkpoint["state_dict"], checkpoint[HEADER_KEY] = trained.weights, trained.header

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        header, weights = checkpoint.get(HEADER_KEY), checkpoint["state_dict"]
        trained = TrainedWeights.from_parts(header, weights, type(self.recipe), "The checkpoint")
        trained.load_into(self.trainable)
        checkpoint["state_dict"] = {}
