"""Dual-Flow in Lightning's `fit`, `test` and `predict` loops."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from datamodules import Batch, TrainingBatch
from datamodules.module import run_seed
from lightning_modules.benchmark import Spec
from lightning_modules.trained import PAPER_TARGETS, Targets, TrainedModule
from spillover.budget import from_levels
from spillover.errors import require
from spillover.evaluation.metrics import Input
from spillover.flow import DualFlow, Recipe, Training
from spillover.flow.recipe import STABLE_DIFFUSION, Sampler, Variant
from spillover.flow.training import Constraint
from spillover.trained import Trainable, TrainedWeights


class DualFlowModule(TrainedModule):
    """Train Dual-Flow against a surrogate, and see how far its images carry over to victims.

    Args:
        backbone: A Stable Diffusion 1.x or 2.x pipeline, or a small DDPM, by hub name or folder.
        surrogate: The model that training attacks, or a list for an ensemble.
        victims: The models that are scored, in validation too.
        defenses: Each is also scored in front of every victim.
        targets: Classes by index, synset or name, or "all".
        epsilon: The L∞ budget, in 8-bit levels.
        tau: τ, how far the forward flow goes, as a share of the diffusion's timesteps.
        steps: N, the steps in each direction, and so the optimiser updates for each batch.
        rank: The LoRA rank.
        resolution: The side at which Stable Diffusion's autoencoder sees images.
        text_encoder: The open_clip model for a DDPM backbone.
        autoencoder: One to use instead of Stable Diffusion's, such as madebyollin/taesd.
        variant: How the reverse flow is trained.
        constraint: Clip the estimate, or pull the state towards the forward trajectory.
        l2_weight: The weight of that pull.
        mask_share: The share of the perturbation that single-target fine-tuning erases.
        learning_rate: AdamW's rate.
        weight_decay: AdamW's weight decay.
        max_gradient_norm: Gradients are scaled down to this norm.
        gradient_checkpointing: Recompute activations in the backward pass to save memory.
        weights: A checkpoint or adapter to fine-tune or score.
        sampler: The reverse flow's solver outside training.
        inputs: Also score the perturbation alone, or the unclipped sample.
        compile: Train through torch.compile and CUDA graphs, which takes minutes to start.
    """

    fixed_for_fine_tuning = ("rank", "text_encoder")
    fixed_for_sampling = ("tau", "variant", "resolution", "autoencoder")
    free_for_sampling = ("steps", "epsilon")

    def __init__(
        self,
        backbone: str = STABLE_DIFFUSION,
        surrogate: Spec | Sequence[Spec] = "Res-152",
        victims: Sequence[Spec] = ("Res-152",),
        defenses: Sequence[Spec] = (),
        targets: Targets = PAPER_TARGETS,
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
        weights: str | None = None,
        sampler: Sampler = "ddim",
        inputs: Sequence[Input] = (),
        autoencoder: str | None = None,
        compile: bool = False,
    ) -> None:
        recipe = Recipe(
            {}, backbone, rank, tau, steps, variant, epsilon, resolution, text_encoder, autoencoder
        )
        super().__init__(recipe, surrogate, victims, defenses, targets, inputs, weights, mask_share)
        require(
            learning_rate > 0 and max_gradient_norm > 0 and weight_decay >= 0,
            "learning_rate and max_gradient_norm must be above 0, and weight_decay 0 or more.",
        )
        self.algorithm = Training(mask_share, constraint, l2_weight)
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.max_gradient_norm = max_gradient_norm
        self.gradient_checkpointing = gradient_checkpointing
        self.sampler = sampler
        self.compiled = compile

    @property
    def trainable(self) -> Trainable:
        return self.flow.backbone

    @property
    def updates_per_batch(self) -> int:
        return self.recipe.steps

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"sampler": self.sampler}

    def build(self, stage: str, start: TrainedWeights | None) -> None:
        self.flow = DualFlow(self.recipe)
        if self.bf16:
            self.flow.backbone.store_in_bf16()
        if stage == "fit" and self.gradient_checkpointing:
            self.flow.backbone.enable_gradient_checkpointing()

    def on_fit_start(self) -> None:
        if not self.compiled:
            return
        # At the paper's batch size, a GPU finishes each layer before the host can launch the next.
        for network in [*self.flow.backbone.compiled_parts(), self.surrogate]:
            network.compile(mode="reduce-overhead", dynamic=False)

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any] | None:
        """Too short to repay compiling."""
        with torch.compiler.set_stance("force_eager"):
            return super().validation_step(batch, batch_idx)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        parameters = self.trainable.trained_parameters().values()
        return torch.optim.AdamW(
            parameters,
            self.learning_rate,
            weight_decay=self.weight_decay,
            fused=self.on_gpu or None,
        )

    def training_step(self, batch: TrainingBatch) -> None:
        """One optimiser update for each timestep of the reverse flow."""
        clean, draws = from_levels(batch.clean), self.draws_for(batch)
        updates = {
            step.k: self.update(step.loss, self.max_gradient_norm, clipped_share=step.clipped_share)
            for step in self.algorithm.steps(self.flow, self.surrogate, clean, draws)
        }
        self.log_batch(list(updates.values()))
        self.log_scalars({f"train_loss_by_timestep/{k}": one["loss"] for k, one in updates.items()})

    def generate(self, clean: Tensor, labels: Tensor, targets: Tensor) -> Iterator[Tensor]:
        return self.flow.sample(clean, targets.unbind(1), sampler=self.sampler, seed=run_seed())
