"""Dual-Flow in Lightning's `fit`, `test` and `predict` loops."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

import torch
from torch import Tensor

from datamodules import Batch, TrainingBatch
from datamodules.module import run_seed
from lightning_modules.benchmark import BenchmarkModule
from spillover.budget import from_levels
from spillover.draws import Draws
from spillover.errors import InputError, first_few, require
from spillover.flow import DualFlow, Recipe, Training
from spillover.flow.adapter import HEADER_KEY, Adapter
from spillover.flow.recipe import STABLE_DIFFUSION, Sampler, Variant
from spillover.flow.training import Constraint
from spillover.manifest import Origin
from spillover.metrics import Input
from spillover.models.classes import class_names
from spillover.models.fingerprint import Identity

# The settings that must be those of the adapter, by what is done with it.
_FINE_TUNING = ("rank", "text_encoder")
_SAMPLING = (*_FINE_TUNING, "tau", "variant", "resolution")
_RESUMING = (*_SAMPLING, "steps", "epsilon")


class DualFlowModule(BenchmarkModule):
    """Train Dual-Flow against a surrogate, and see how far its images carry over to victims.

    Args:
        backbone: A Stable Diffusion 1.x or 2.x pipeline, or a small DDPM, by hub name or folder.
        surrogate: The timm model that training attacks.
        victims: The timm models that are scored, in validation too.
        targets: Classes by index, synset or name, or "all".
        epsilon: The L∞ budget, in 8-bit levels.
        tau: τ, how far the forward flow goes, as a share of the diffusion's timesteps.
        steps: N, the steps in each direction, and so the optimiser updates for each batch.
        rank: The LoRA rank.
        resolution: The side at which Stable Diffusion's autoencoder sees images.
        text_encoder: The open_clip model for a DDPM backbone.
        variant: How the reverse flow is trained.
        constraint: Clip the estimate, or pull the state towards the forward trajectory.
        l2_weight: The weight of that pull.
        mask_share: The share of the perturbation that single-target fine-tuning erases.
        learning_rate: AdamW's rate.
        weight_decay: AdamW's weight decay.
        max_gradient_norm: Gradients are scaled down to this norm.
        gradient_checkpointing: Recompute activations in the backward pass to save memory.
        adapter: A checkpoint or adapter whose weights to fine-tune or score.
        sampler: The reverse flow's solver outside training.
        inputs: Also score the perturbation alone, or the unclipped sample.
    """

    flow: DualFlow

    def __init__(
        self,
        backbone: str = STABLE_DIFFUSION,
        surrogate: str = "resnet152.tv_in1k",
        victims: Sequence[str] = ("resnet152.tv_in1k",),
        targets: Literal["all"] | Sequence[int | str] = (150, 426, 843, 715, 952, 507, 590, 62),
        epsilon: float = 16,
        tau: float = 0.25,
        steps: int = 6,
        rank: int = 16,
        resolution: int | None = None,
        text_encoder: str | None = None,
        variant: Variant = "cascading-ode",
        constraint: Constraint = "clip",
        l2_weight: float = 100.0,
        mask_share: float = 0.0,
        learning_rate: float = 2.5e-5,
        weight_decay: float = 0.01,
        max_gradient_norm: float = 5.0,
        gradient_checkpointing: bool = False,
        adapter: str | None = None,
        sampler: Sampler = "ddim",
        inputs: Sequence[Input] = (),
    ) -> None:
        super().__init__(surrogate, victims, epsilon, inputs)
        require(
            learning_rate > 0 and max_gradient_norm > 0 and weight_decay >= 0,
            "learning_rate and max_gradient_norm must be above 0, and weight_decay 0 or more.",
        )
        self.automatic_optimization = False
        self.strict_loading = False  # `on_load_checkpoint` loads and checks the weights itself.
        self.targets = targets
        self.recipe = Recipe(
            {}, backbone, rank, tau, steps, variant, epsilon, resolution, text_encoder
        )
        self.algorithm = Training(mask_share, constraint, l2_weight)
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.max_gradient_norm = max_gradient_norm
        self.gradient_checkpointing = gradient_checkpointing
        self.sampler = sampler
        self.adapter_path = adapter
        self.resuming = False

    def accept(self, stage: str, checkpoint: str | None) -> None:
        self.resuming = stage == "fit" and checkpoint is not None
        require(
            not (self.resuming and str(checkpoint).endswith(".safetensors")),
            "An adapter has no optimiser state to resume; to fine-tune it, pass --model.adapter.",
        )
        self.adapter_path = checkpoint or self.adapter_path

    def setup(self, stage: str) -> None:
        if stage != self._stage:
            self._start = None if self.adapter_path is None else Adapter.read(self.adapter_path)
            # After `fit` in the same process, the flow at hand is the one to score.
            if hasattr(self, "flow"):
                self._start = self.adapter()
            self._check_start(stage)
        super().setup(stage)

    def _check_start(self, stage: str) -> None:
        """The checks that need no model."""
        if self._start is None:
            require(
                stage == "fit" or self.data.files,
                "Dual-Flow has no trained weights. Pass --ckpt_path RUN/checkpoints/last.ckpt.",
            )
            require(
                not self.algorithm.mask_share,
                "Masked fine-tuning starts from a multi-target flow. Pass it as --model.adapter.",
            )
            return
        fixed = _SAMPLING if stage != "fit" else _RESUMING if self.resuming else _FINE_TUNING
        for setting in fixed:
            trained, asked = getattr(self._start.recipe, setting), getattr(self.recipe, setting)
            require(
                trained == asked,
                f"{self.adapter_path} was trained with {setting} {trained}, not {asked}. "
                f"Pass its run's config.yaml as --config.",
            )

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
                (list(start.recipe.targets), start.surrogate.fingerprint)
                == (targets, surrogate.fingerprint),
                f"{self.adapter_path} was trained on {start.surrogate.weights} for the targets "
                f"{first_few(list(start.recipe.targets), 8)}, and resumes only with those.",
            )
        if not self.data.files:
            self.flow = DualFlow(self.recipe)
            if start:
                start.load_into(self.flow.backbone)
        if stage == "fit":
            self.surrogate = self.surrogate.for_gradients()
            if self.gradient_checkpointing:
                self.flow.backbone.enable_gradient_checkpointing()
        attack = {"name": "dual-flow", **asdict(self.recipe), "sampler": self.sampler}
        return Origin(attack, surrogate, self.budget.levels, targets)

    def _adopt_trained_targets(self, trained: Recipe) -> None:
        unknown = [target for target in self.recipe.targets if target not in trained.targets]
        require(
            not unknown,
            f"{self.adapter_path} was trained for the targets "
            f"{first_few(list(trained.targets), 8)}, not {first_few(unknown, 8)}. "
            f"Pass those as --model.targets.",
        )
        self.recipe = replace(self.recipe, targets=trained.targets)
        for setting in ("steps", "epsilon"):
            before, now = getattr(trained, setting), getattr(self.recipe, setting)
            if before != now:
                self.notes.append(f"Trained with {setting} {before:g}; sampled with {now:g}.")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        parameters = self.flow.backbone.trained_parameters().values()
        return torch.optim.AdamW(parameters, self.learning_rate, weight_decay=self.weight_decay)

    def training_step(self, batch: TrainingBatch) -> None:
        """One optimiser update for each timestep of the reverse flow."""
        optimizer: Any = self.optimizers()
        parameters = optimizer.param_groups[0]["params"]
        positions = (str(position).encode() for position in batch.position.tolist())
        draws = Draws.for_ids(run_seed(), positions, self.device)
        updates = {}
        for step in self.algorithm.steps(
            self.flow, self.surrogate, from_levels(batch.clean), draws
        ):
            self.manual_backward(step.loss)
            norm = torch.nn.utils.clip_grad_norm_(parameters, self.max_gradient_norm)
            # Averaged over the processes, so that they all stop together or not at all.
            measured = torch.stack([step.loss.detach(), step.clipped_share, norm])
            updates[step.k] = self.trainer.strategy.reduce(measured).tolist()
            if not all(map(math.isfinite, updates[step.k])):
                raise InputError(
                    f"The loss or its gradient is not finite at update {self.global_step + 1}. "
                    f"Training stopped without applying it; any saved checkpoint is intact."
                )
            optimizer.step()
            optimizer.zero_grad()
        loss, clipped_share, norm = torch.tensor(list(updates.values())).mean(0).tolist()
        self.log_scalars(
            {"train/loss": loss, "train/clipped_share": clipped_share, "train/gradient_norm": norm}
            | {f"train_loss_by_timestep/{k}": update[0] for k, update in updates.items()}
        )
        self.log_dict({"loss": loss, "updates": float(self.global_step)}, True, logger=False)

    def validation_step(self, batch: Batch) -> dict[str, Any] | None:
        return self.test_step(batch) if self.victims else None

    def on_validation_epoch_end(self) -> None:
        if self.victims:
            self.score("val")

    def generate(self, clean: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
        samples = self.flow.sample(clean, targets.unbind(1), sampler=self.sampler, seed=run_seed())
        return torch.stack(list(samples), 1)

    def adapter(self) -> Adapter:
        return Adapter.of(self.flow.backbone, self.recipe, self.origin.surrogate)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        adapter = self.adapter()
        checkpoint["state_dict"], checkpoint[HEADER_KEY] = adapter.weights, adapter.header

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        header, weights = checkpoint.get(HEADER_KEY), checkpoint["state_dict"]
        Adapter.from_parts(header, weights, "The checkpoint").load_into(self.flow.backbone)
        checkpoint["state_dict"] = {}
