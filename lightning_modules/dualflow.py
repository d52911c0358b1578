"""Dual-Flow in Lightning's `fit`, `test` and `predict` loops."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from spillover import compiling
from spillover.attacks.losses import LossName
from spillover.attacks.rules import Rule, RuleName
from spillover.attacks.views import View
from spillover.budget import from_levels
from spillover.errors import require
from spillover.evaluation.records import Input
from spillover.flow import DualFlow, Recipe, Training
from spillover.flow.recipe import STABLE_DIFFUSION, Sampler, Variant
from spillover.flow.round_trip import RoundTrip
from spillover.flow.training import Constraint
from spillover.models.classes import is_placeholder
from spillover.runs.starting import PAPER_TARGETS, Fitting

from .base import Spec
from .trained import Targets, TrainedModule

_ROUND_TRIP_IMAGES = 4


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
        view: A transformation of the perturbed images, before the surrogate sees them.
        rules: Changes to the surrogate's backward pass.
        loss: What training descends.
        learning_rate: AdamW's rate.
        weight_decay: AdamW's weight decay.
        max_gradient_norm: Gradients are scaled down to this norm.
        gradient_checkpointing: Recompute activations in the backward pass to save memory.
        check_round_trip: Stop before the first update if the untrained flow does not return images.
        weights: A checkpoint or adapter to fine-tune or score.
        sampler: The reverse flow's solver outside training.
        inputs: Also score the perturbation alone, or the unclipped sample.
        compile: Train through torch.compile and CUDA graphs; by default in long runs on a GPU.
        allow_chance: Score models that are no better than chance on the clean images.
        seed: It decides the targets and any noise.
    """

    recipe_type = Recipe
    fitting = Fitting(
        always=("rank", "text_encoder"),
        unless_fine_tuning=("tau", "variant", "resolution", "autoencoder"),
        only_on_resuming=("steps", "epsilon"),
    )

    network: DualFlow
    recipe: Recipe

    def __init__(
        self,
        backbone: str = STABLE_DIFFUSION,
        *,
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
        autoencoder: str | None = None,
        variant: Variant = "cascading-ode",
        constraint: Constraint = "clip",
        l2_weight: float = 100.0,
        mask_share: float = 0.0,
        view: View | None = None,
        rules: Sequence[RuleName | Rule] = (),
        loss: LossName = "cross-entropy",
        learning_rate: float = 2.5e-5,
        weight_decay: float = 0.01,
        max_gradient_norm: float = 5.0,
        gradient_checkpointing: bool = False,
        check_round_trip: bool = True,
        weights: str | None = None,
        sampler: Sampler = "ddim",
        inputs: Sequence[Input] = (),
        compile: bool | None = None,
        allow_chance: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(
            locals(),
            Recipe(
                {},
                backbone,
                rank=rank,
                tau=tau,
                steps=steps,
                variant=variant,
                epsilon=epsilon,
                resolution=resolution,
                text_encoder=text_encoder,
                autoencoder=autoencoder,
            ),
            surrogate=surrogate,
            victims=victims,
            defenses=defenses,
            targets=targets,
            inputs=inputs,
            weights=weights,
            mask_share=mask_share,
            view=view,
            rules=rules,
            loss=loss,
            allow_chance=allow_chance,
            seed=seed,
        )
        require(
            learning_rate > 0 and max_gradient_norm > 0 and weight_decay >= 0,
            "learning_rate and max_gradient_norm must be above 0, and weight_decay 0 or more.",
        )
        self.algorithm = Training(mask_share=mask_share, constraint=constraint, l2_weight=l2_weight)
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.max_gradient_norm = max_gradient_norm
        self.gradient_checkpointing = gradient_checkpointing
        self.check_round_trip = check_round_trip
        self.sampler = sampler
        self.compiled = compile

    def updates_per_batch(self) -> int:
        return self.recipe.steps

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"sampler": self.sampler}

    def build(self, stage: str, recipe: Recipe) -> DualFlow:
        flow = DualFlow(recipe)
        if self.bf16:
            flow.backbone.store_in_bf16()
        if stage == "fit" and self.gradient_checkpointing:
            flow.backbone.enable_gradient_checkpointing()
        return flow

    def on_train_start(self) -> None:
        super().on_train_start()
        if any(map(is_placeholder, self.network.recipe.targets.values())):
            self.print(
                "The classes have no names, so their prompts are numbers. "
                "Give the surrogate `classes`."
            )
        self._untried = self.network.trained_on is None
        left = (self.planned_updates() or 0) - self.global_step
        if compiling.should_compile(self.compiled, self.device, left, compiling.FLOW_UPDATES):
            # Under DDP, Dynamo would cut the UNet at every bucket to overlap the adapter's tiny
            # reductions, and each piece would become a CUDA graph of its own.
            torch._dynamo.config.optimize_ddp = False
            # At the paper's batch size, a GPU finishes each layer before the host can launch
            # the next.
            for network in [*self.network.backbone.compiled_parts(), self.critic.surrogate]:
                network.compile(mode="reduce-overhead", dynamic=False)

    def optimizer_group(self) -> dict[str, float]:
        return {"lr": self.learning_rate, "weight_decay": self.weight_decay}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        parameters = self.network.backbone.trained_parameters().values()
        return torch.optim.AdamW(parameters, self.learning_rate, fused=self.on_gpu or None)

    def training_step(self, item: object) -> None:
        """One optimiser update for each timestep of the reverse flow."""
        batch = self.training_batch(item)
        if self._untried:
            self._try_round_trip(batch.clean[:_ROUND_TRIP_IMAGES])
        clean, draws = from_levels(batch.clean), self.draws_for(batch)
        updates = {
            step.k: self.update(
                step.loss, len(clean), self.max_gradient_norm, clipped_share=step.clipped_share
            )
            for step in self.algorithm.steps(self.network, self.critic, clean, draws)
        }
        self.log_batch(list(updates.values()))
        self.log_scalars({f"train_loss_by_timestep/{k}": one["loss"] for k, one in updates.items()})

    def sample(self, clean: Tensor, labels: Tensor, targets: Tensor) -> Iterator[Tensor]:
        return self.network.sample(clean, targets.unbind(1), sampler=self.sampler, seed=self.seed)

    @torch.compiler.set_stance("force_eager")
    def _try_round_trip(self, levels: Tensor) -> None:
        self._untried = False
        own = RoundTrip.measure(self.network, levels)
        trip = RoundTrip(
            *self.trainer.strategy.reduce(torch.tensor(own, device=self.device)).tolist()
        )
        # The variants that add noise are not meant to return the same image.
        if self.check_round_trip and self.recipe.variant == "cascading-ode":
            trip.require_sound()
        self.print(trip)
