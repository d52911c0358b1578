"""The one-pass generators in Lightning's `fit`, `test` and `predict` loops."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from spillover.attacks.losses import LossName
from spillover.attacks.rules import Rule, RuleName
from spillover.attacks.views import View
from spillover.budget import Budget, from_levels
from spillover.errors import require
from spillover.evaluation.records import Input
from spillover.generators import Generator, GeneratorRecipe
from spillover.generators.pattern import Patterns
from spillover.generators.recipe import DESIGNS, MethodName
from spillover.generators.training import training_loss
from spillover.models.probes import seeded
from spillover.runs.roles import Demand
from spillover.runs.starting import PAPER_TARGETS, Fitting

from .base import Spec
from .trained import Targets, TrainedModule


class GeneratorModule(TrainedModule):
    """Train a generator against a surrogate, and see how far its images carry over to victims.

    Args:
        method: CGNC, C-GSP and our patterns learn several targets; the others, one.
        surrogate: The model that training attacks, or a list for an ensemble.
        victims: The models that are scored, in validation too.
        defenses: Each is also scored in front of every victim.
        targets: Classes by index, synset or name, or "all".
        epsilon: The L∞ budget, in 8-bit levels.
        training_epsilon: Another budget for training alone.
        width: The channels of the generator's first convolution.
        text_encoder: The open_clip model that gives CGNC its class text.
        mask_share: The share of the perturbation that single-target fine-tuning erases.
        view: A transformation of the perturbed images, before the surrogate sees them.
        rules: Changes to the surrogate's backward pass.
        loss: What training descends, except for TTP.
        learning_rate: Adam's rate.
        weights: A checkpoint or safetensors file to fine-tune or score.
        inputs: Also score the perturbation alone, or the unclipped image.
        allow_chance: Score models that are no better than chance on the clean images.
        seed: It decides the first weights, the targets and the augmentation.
    """

    recipe_type = GeneratorRecipe
    fitting = Fitting(
        always=("method", "width", "text_encoder"),
        unless_fine_tuning=(),
        only_on_resuming=("epsilon",),
    )

    network: Generator
    recipe: GeneratorRecipe

    def __init__(
        self,
        method: MethodName = "cgnc",
        *,
        surrogate: Spec | Sequence[Spec] = "Res-152",
        victims: Sequence[Spec] = ("Res-152",),
        defenses: Sequence[Spec] = (),
        targets: Targets = PAPER_TARGETS,
        epsilon: float = 16,
        training_epsilon: float | None = None,
        width: int = 64,
        text_encoder: str = GeneratorRecipe.text_encoder,
        mask_share: float = 0.0,
        view: View | None = None,
        rules: Sequence[RuleName | Rule] = (),
        loss: LossName = "cross-entropy",
        learning_rate: float = 2e-4,
        weights: str | None = None,
        inputs: Sequence[Input] = (),
        allow_chance: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(
            locals(),
            GeneratorRecipe({}, method, epsilon=epsilon, width=width, text_encoder=text_encoder),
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
        require(learning_rate > 0, "learning_rate must be above 0.")
        self.needs_exemplars = DESIGNS[method].loss == "distribution"
        require(loss == "cross-entropy" or not self.needs_exemplars, "TTP has a loss of its own.")
        self.learning_rate = learning_rate
        self.training_budget = Budget(epsilon if training_epsilon is None else training_epsilon)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"name": self.recipe.method}

    def demand(self) -> Demand:
        supplier, task = self.supplier(), self.cast.task
        if not (self.needs_exemplars and supplier and self.stage == "fit"):
            return super().demand()
        listing, goals = supplier.training(), task.goals(self.targets)
        assert isinstance(goals, list)
        numbers = map(task.number, listing.classes) if listing.classes else range(len(task.names))
        label = next((label for label, number in enumerate(numbers) if number == goals[0]), None)
        require(
            label in (listing.labels or []),
            f"The method needs training images of class {goals[0]}, and there are none.",
        )
        return super().demand()._replace(exemplar_label=label)

    def build(self, stage: str, recipe: GeneratorRecipe) -> Generator:
        start = self._starting_point()
        require(
            not start
            or DESIGNS[recipe.method].condition != "class"
            or list(start.trained.recipe.targets) == list(recipe.targets),
            f"{recipe.method} numbers its targets, so it trains on only with the same ones.",
        )
        require(
            stage != "fit" or self.supplier() or not self.needs_exemplars,
            "TTP draws images of its target from an ImageDataModule, not from a loader.",
        )
        with seeded(self.seed, torch.device("cpu")):
            return Generator(recipe)

    def optimizer_group(self) -> dict[str, float]:
        return {"lr": self.learning_rate}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        parameters = self.network.network.parameters()
        momentum = 0.9 if isinstance(self.network.network, Patterns) else 0.5
        return torch.optim.Adam(parameters, self.learning_rate, betas=(momentum, 0.999))

    def training_step(self, item: object) -> None:
        batch = self.training_batch(item)
        draws = self.draws_for(batch)
        torch.manual_seed(int(draws.keys[0]))  # For dropout and augmentation.
        loss = training_loss(
            self.network,
            self.critic,
            from_levels(batch.clean),
            draws,
            mask_share=self.mask_share,
            exemplars=from_levels(batch.exemplar),
            budget=self.training_budget,
        )
        self.log_batch([self.update(loss, len(batch.clean))])
        if isinstance(self.network.network, Patterns):
            self.network.network.project()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """A pattern's long steps shrink along a cosine, so that their noise averages out."""
        if isinstance(self.network.network, Patterns) and (planned := self.planned_updates()):
            angle = math.pi * self.global_step / planned
            optimizer.param_groups[0]["lr"] = self.learning_rate * (1 + math.cos(angle)) / 2
