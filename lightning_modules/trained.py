"""What Dual-Flow and the generators share: starting weights, updates and checkpoints."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor

from spillover.attacks.losses import LossName
from spillover.attacks.rules import Rule, RuleName
from spillover.attacks.spec import code_of_parts
from spillover.attacks.views import View
from spillover.critic import Critic
from spillover.data.datasets import TrainingBatch
from spillover.data.image_set import training_digest
from spillover.data.loaders import unpack
from spillover.digests import digest
from spillover.draws import Draws
from spillover.errors import require
from spillover.evaluation.assembly import Cast
from spillover.evaluation.records import Input
from spillover.evaluation.sources import Generated
from spillover.models.loading import runs_no_code
from spillover.runs.manifest import Origin
from spillover.runs.roles import Scored
from spillover.runs.signature import Signature
from spillover.runs.starting import Fitting, Start
from spillover.trained import HEADER_KEY, BaseRecipe, Network, TrainedWeights

from .base import Spec
from .benchmark import BenchmarkModule

Targets = Literal["all"] | Sequence[int | str]


class TrainedModule(BenchmarkModule):
    """A targeted attack that `fit` trains. Checkpoints hold only what was trained."""

    recipe_type: ClassVar[type[BaseRecipe]]
    fitting: ClassVar[Fitting]
    incidental = (
        *BenchmarkModule.incidental,
        "weights",
        "backbone",
        "gradient_checkpointing",
        "check_round_trip",
    )
    optimizer_settings: ClassVar[tuple[str, ...]] = (
        "learning_rate",
        "weight_decay",
        "max_gradient_norm",
    )
    """These may change when a run resumes."""

    network: Network

    def __init__(
        self,
        settings: Mapping[str, object],
        recipe: BaseRecipe,
        *,
        surrogate: Spec | Sequence[Spec],
        victims: Sequence[Spec],
        defenses: Sequence[Spec],
        targets: Targets,
        inputs: Sequence[Input],
        weights: str | None,
        mask_share: float,
        view: View | None,
        rules: Sequence[RuleName | Rule],
        loss: LossName,
        allow_chance: bool,
        seed: int,
    ) -> None:
        super().__init__(
            settings,
            surrogate=surrogate,
            victims=victims,
            defenses=defenses,
            epsilon=recipe.epsilon,
            targets=targets,
            inputs=inputs,
            allow_chance=allow_chance,
            seed=seed,
        )
        require(0 <= mask_share < 1, f"mask_share must be in [0, 1), not {mask_share}.")
        self.automatic_optimization = False
        self.strict_loading = False  # `on_load_checkpoint` loads and checks the weights itself.
        self.recipe, self.mask_share = recipe, mask_share
        self.view, self.rules, self.loss = view, rules, loss
        self.initial_weights = weights
        self._start: Start | None = None
        self._has_trained, self._updates = False, 0

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = None, **settings: Any
    ) -> Self:
        """From a checkpoint or a safetensors file, with any of the module's `settings`.

        Lightning's own would take the models' specifications from the file, and import their code.
        """
        trained = TrainedWeights.read(checkpoint_path, cls.recipe_type)
        name = trained.surrogate.weights
        require(
            "surrogate" in settings or all(map(runs_no_code, name.split(" + "))),
            f"The weights were trained against your own model, {name}. Pass it as `surrogate`.",
        )
        surrogate = settings.get("surrogate", name.split(" + ") if " + " in name else name)
        stored = asdict(trained.recipe) | {"targets": list(trained.recipe.targets)}
        given = {"surrogate": surrogate, "victims": [surrogate], "weights": str(checkpoint_path)}
        arguments: dict[str, Any] = stored | given | settings
        return cls(**arguments)

    @abstractmethod
    def build(self, stage: str, recipe: Any) -> Network: ...

    @abstractmethod
    def optimizer_group(self) -> dict[str, float]:
        """The settings of the optimiser that a resumed run may change."""

    def sample(self, clean: Tensor, labels: Tensor, targets: Tensor) -> Iterator[Tensor]:
        return self.network.sample(clean, targets.unbind(1))

    def describe(self) -> dict[str, Any]:
        return {"name": self.recipe.kind, **asdict(self.network.recipe)}

    def updates_per_batch(self) -> int:
        return 1

    def planned_updates(self) -> int | None:
        """None if only time or the user will end the run."""
        trainer, supplier = self.trainer, self.supplier()
        batches = trainer.num_training_batches
        if supplier:
            batches = math.ceil(len(supplier.training()) / supplier.images_in_a_batch())
            limit = trainer.limit_train_batches
            batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
        by_epochs = (trainer.max_epochs or 0) * batches * self.updates_per_batch()
        limits = [int(limit) for limit in (trainer.max_steps, by_epochs) if 0 < limit < math.inf]
        return min(limits, default=None)

    def start_from(self, path: str | Path, resuming: bool) -> None:
        """Take `--ckpt_path` before the Trainer does, so that weights which do not fit stop the run
        at once."""
        require(
            not (resuming and str(path).endswith(".safetensors")),
            f"{path} has no optimiser state to resume. Fine-tune it with --model.weights.",
        )
        self._start = Start(TrainedWeights.read(path, self.recipe_type), str(path), resuming)

    def trained_weights(self) -> TrainedWeights[Any]:
        surrogate = self.benchmark().source.origin.surrogate
        assert surrogate
        return TrainedWeights.of(
            self.network.trainable, self.network.recipe, surrogate, self.global_step
        )

    def signature(self, stage: str) -> Signature:
        if stage != "fit":
            start, signature = self._starting_point(), super().signature(stage)
            return replace(
                signature,
                digests=signature.digests
                | {"trained weights": start.trained.digest() if start else ""},
            )
        supplier, cast = self.supplier(), self.cast
        assert supplier and cast.identity
        listing = supplier.training()
        initial = self.initial_weights and TrainedWeights.read(
            self.initial_weights, self.recipe_type
        )
        parts = {
            "command": stage,
            "model settings": self.deciding_settings(),
            "seed": self.seed,
            "images": [training_digest(listing), cast.task.size],
            "labels": [listing.labels, listing.classes]
            if self.demand().exemplar_label is not None
            else None,
            "batch size": supplier.images_in_a_batch(),
            "trained weights": initial and initial.digest(),
        }
        return Signature(
            {name: digest(part) for name, part in parts.items()}, {"surrogate": [cast.identity]}
        )

    def deciding_settings(self) -> dict[str, object]:
        settings = {
            k: v for k, v in super().deciding_settings().items() if k not in self.optimizer_settings
        }
        return settings | {"parts": code_of_parts([self.view, *self.rules])}

    def setup(self, stage: str) -> None:
        if self._has_trained:  # An earlier `fit` in this process.
            trained = replace(self.trained_weights(), updates=self._updates)
            self._start = Start(trained, "The trained network", resuming=False)
            self._has_trained = False
        if start := self._starting_point():  # Before any model loads.
            start.require_fit(self.recipe, self.fitting, training=stage == "fit")
        require(
            start or stage != "fit" or not self.mask_share,
            "Masked fine-tuning needs multi-target weights. Pass them as --model.weights.",
        )
        super().setup(stage)
        if not self.supplier():  # The optimiser needs the network before there is a batch.
            self.assemble(stage, self.surrogate_size())
            self._set_up_for = (stage, 0)

    def source(self, stage: str, cast: Cast) -> Generated | None:
        start, targets, surrogate = (
            self._starting_point(),
            cast.task.goals(self.targets),
            cast.identity,
        )
        if start is None and stage != "fit":
            return None
        assert isinstance(targets, list) and cast.surrogate and surrogate
        recipe = replace(
            self.recipe, targets={target: cast.task.names[target] for target in targets}
        )
        if start and start.resuming:
            start.require_same_training(targets, surrogate)
        if start and (start.resuming or stage != "fit"):
            self.notes += start.check_sampling(recipe, self.fitting)
            recipe = replace(recipe, targets=start.trained.recipe.targets)
        self.network = self.build(stage, recipe)
        if start:
            self.network.adopt(start.trained)
        described = self.describe()
        if stage == "fit":
            self.critic = Critic.build(
                cast.surrogate, cast.task.size, view=self.view, rules=self.rules, loss=self.loss
            )
        elif start:
            surrogate, described = (
                start.trained.surrogate,
                described | {"updates": start.trained.updates},
            )
        return Generated(Origin(described, surrogate, self.epsilon, targets), self.sample)

    def on_fit_start(self) -> None:
        self.critic.surrogate.to(self.device)

    def on_train_start(self) -> None:
        for group in self.trainer.optimizers[0].param_groups:  # A checkpoint brings its own.
            group.update(self.optimizer_group())

    def training_batch(self, item: object) -> TrainingBatch:
        if isinstance(item, TrainingBatch):
            return item
        levels, _ = unpack(item)
        first = (self.global_step * self.trainer.world_size + self.global_rank) << 20
        return TrainingBatch(first + torch.arange(len(levels)), levels, levels[:, :0], "")

    def draws_for(self, batch: TrainingBatch) -> Draws:
        """Keyed by place in the training stream, so that processes differ and resuming is exact."""
        positions = (str(position).encode() for position in batch.position.tolist())
        return Draws.for_ids(self.seed, positions, self.device)

    def update(
        self, loss: Tensor, images: int, max_norm: float = math.inf, **more: Tensor
    ) -> dict[str, float]:
        """One optimiser update on this process's mean loss. Returns its figures over all the
        processes."""
        optimizer: Any = self.optimizers()
        supplier = self.supplier()
        # Three processes share eight images unevenly, and DDP's mean must still be the batch's.
        weight = images * self.trainer.world_size / supplier.images_in_a_batch() if supplier else 1
        self.manual_backward(weight * loss)
        norm = torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], max_norm)
        figures = {name: weight * value for name, value in {"loss": loss.detach(), **more}.items()}
        figures["gradient_norm"] = norm
        # After the average, all the processes stop together or not at all.
        averages = self.trainer.strategy.reduce(torch.stack(list(figures.values()))).tolist()
        require(
            all(map(math.isfinite, averages)),
            f"The loss or its gradient is not finite at update {self.global_step + 1}. "
            f"Training stopped without applying it; any saved checkpoint is intact.",
        )
        optimizer.step()
        optimizer.zero_grad()
        self._has_trained, self._updates = True, self.global_step
        return dict(zip(figures, averages, strict=True))

    def log_batch(self, updates: Sequence[dict[str, float]]) -> None:
        means = {name: fmean(update[name] for update in updates) for name in updates[0]}
        self.log_scalars({f"train/{name}": value for name, value in means.items()})
        self.log("loss", means["loss"], prog_bar=True, logger=False)

    @torch.compiler.set_stance("force_eager")  # Too short to repay compiling.
    def validation_step(
        self, batch: object, batch_idx: int, dataloader_idx: int = 0
    ) -> Scored | None:
        return self.test_step(batch, batch_idx, dataloader_idx) if self.cast.victims else None

    def on_validation_epoch_end(self) -> None:
        if self.cast.victims:
            self.summarise("val", self.trainer.val_dataloaders)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trained = self.trained_weights()
        checkpoint["state_dict"], checkpoint[HEADER_KEY] = trained.weights, trained.header
        # LightningCLI would take models' class paths from these, and import them.
        checkpoint.pop(self.CHECKPOINT_HYPER_PARAMS_KEY, None)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        header, weights = checkpoint.get(HEADER_KEY), checkpoint["state_dict"]
        trained = TrainedWeights.from_parts(header, weights, self.recipe_type, "The checkpoint")
        assert self._set_up_for
        stage, checkpoint["state_dict"] = self._set_up_for[0], {}
        self._start = start = Start(trained, "The checkpoint", resuming=stage == "fit")
        start.require_fit(self.recipe, self.fitting, training=stage == "fit")
        if stage == "fit":
            assert self.cast.identity
            start.require_same_training(list(self.network.recipe.targets), self.cast.identity)
            self.network.adopt(trained)
        else:
            self.assemble(stage, self.cast.task.size)

    def surrogate_size(self) -> tuple[int, int]:
        surrogate = self._specs[0]
        assert surrogate is not None
        return self.shelf.surrogate(surrogate, None).size or (224, 224)

    def _starting_point(self) -> Start | None:
        if self._start is None and self.initial_weights:
            self.start_from(self.initial_weights, resuming=False)
        return self._start
