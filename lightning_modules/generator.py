"""The generator baselines in Lightning's `fit`, `test` and `predict` loops."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from datamodules import TrainingBatch
from lightning_modules.benchmark import Spec
from lightning_modules.trained import PAPER_TARGETS, Targets, TrainedModule
from spillover.budget import from_levels
from spillover.errors import require
from spillover.evaluation.metrics import Input
from spillover.generators import Generator, GeneratorRecipe
from spillover.generators.recipe import MethodName
from spillover.generators.training import training_loss
from spillover.models.classes import places_among
from spillover.trained import TrainedWeights


class GeneratorModule(TrainedModule):
    """Train a generator against a surrogate, and see how far its images carry over to victims.

    Args:
        method: CGNC and C-GSP learn several targets; the others, one.
        surrogate: The model that training attacks, or a list for an ensemble.
        victims: The models that are scored, in validation too.
        defenses: Each is also scored in front of every victim.
        targets: Classes by index, synset or name, or "all".
        epsilon: The L∞ budget, in 8-bit levels.
        width: The channels of the generator's first convolution.
        text_encoder: The open_clip model that gives CGNC its class text.
        mask_share: The share of the perturbation that single-target fine-tuning erases.
        learning_rate: Adam's rate.
        weights: A checkpoint or safetensors file to fine-tune or score.
        inputs: Also score the perturbation alone, or the unclipped image.
    """

    fixed_for_fine_tuning = ("method", "width", "text_encoder")
    fixed_for_sampling = ()
    free_for_sampling = ("epsilon",)

    def __init__(
        self,
        method: MethodName = "cgnc",
        surrogate: Spec | Sequence[Spec] = "Res-152",
        victims: Sequence[Spec] = ("Res-152",),
        defenses: Sequence[Spec] = (),
        targets: Targets = PAPER_TARGETS,
        epsilon: float = 16,
        width: int = 64,
        text_encoder: str = GeneratorRecipe.text_encoder,
        mask_share: float = 0.0,
        learning_rate: float = 2e-4,
        weights: str | None = None,
        inputs: Sequence[Input] = (),
    ) -> None:
        recipe = GeneratorRecipe({}, method, epsilon, width, text_encoder)
        super().__init__(recipe, surrogate, victims, defenses, targets, inputs, weights, mask_share)
        require(learning_rate > 0, "learning_rate must be above 0.")
        self.learning_rate = learning_rate

    @property
    def trainable(self) -> Generator:
        return self.generator

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"name": self.recipe.method}

    def build(self, stage: str, start: TrainedWeights | None) -> None:
        self.generator = Generator(self.recipe)
        require(
            not start
            or self.generator.method.condition != "class"
            or list(start.recipe.targets) == list(self.recipe.targets),
            "C-GSP numbers its targets, so it trains on only with the same ones.",
        )
        if stage == "fit" and self.generator.method.loss == "distribution":
            self.data.add_exemplars(*self.recipe.targets)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        parameters = self.generator.network.parameters()
        return torch.optim.Adam(parameters, self.learning_rate, betas=(0.5, 0.999))

    def training_step(self, batch: TrainingBatch) -> None:
        draws = self.draws_for(batch)
        torch.manual_seed(int(draws.keys[0]))  # For dropout and augmentation.
        clean, exemplars = from_levels(batch.clean), from_levels(batch.exemplar)
        loss = training_loss(
            self.generator, self.surrogate, clean, draws, self.mask_share, exemplars
        )
        self.log_batch([self.update(loss)])

    def generate(self, clean: Tensor, labels: Tensor, targets: Tensor) -> Iterator[Tensor]:
        for goal in targets.unbind(1):
            yield self.generator(from_levels(clean), places_among(goal, self.recipe.targets))
