"""From the network's output to an adversarial image."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from spillover.budget import from_levels
from spillover.filters import gaussian_blur
from spillover.generators.network import ResidualNetwork
from spillover.generators.pattern import Patterns
from spillover.generators.recipe import DESIGNS, GeneratorRecipe
from spillover.models.text import class_prompts, clip_embeddings
from spillover.precision import autocast
from spillover.trained import Network, TrainedWeights


class Generator(Network):
    """Targeted adversarial images in one pass. Once trained, it needs no classifier."""

    fingerprint = ""
    """A generator is trained from scratch, so it has no base model to recognise."""
    recipe: GeneratorRecipe

    def __init__(self, recipe: GeneratorRecipe) -> None:
        super().__init__(recipe)
        self.design, count = DESIGNS[recipe.method], len(recipe.targets)
        if self.design.condition == "text":
            vectors = clip_embeddings(recipe.text_encoder, class_prompts(recipe.targets.values()))
        else:
            vectors = torch.eye(count) if self.design.condition else torch.empty(count, 0)
        self.vectors = nn.Parameter(vectors, requires_grad=False)
        self.network: nn.Module
        if self.design.output == "pattern":
            self.network = Patterns(count)
        else:
            self.network = ResidualNetwork(
                recipe.width,
                vectors.shape[1],
                attention=self.design.condition == "text",
                dropout=self.design.dropout,
            )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A trained generator, from its safetensors file or a checkpoint."""
        trained = TrainedWeights.read(path, GeneratorRecipe)
        generator = cls(trained.recipe)
        generator.adopt(trained)
        return generator.eval()

    @property
    def trainable(self) -> Self:
        return self

    def trained_parameters(self) -> dict[str, Tensor]:
        """The weights, with BatchNorm's statistics."""
        return self.network.state_dict()

    def generate(self, clean: Tensor, condition: Tensor, radius: float) -> Tensor:
        """Images before their clip. `condition` numbers each one's target among the recipe's."""
        if self.design.output == "pattern":
            with autocast(clean.device, bf16=False):
                return self.network(clean, condition, radius)
        output = self.network(clean, self.vectors[condition])
        if self.design.smooth:
            with autocast(clean.device, bf16=False):
                output = gaussian_blur(output, 3, 1.0, "replicate")
        if self.design.output == "image":
            return (output + 1) / 2
        if self.design.output == "rescaled":
            largest = output.detach().abs().amax((2, 3), keepdim=True)
            return clean + output * (radius / largest).nan_to_num().clamp(max=1)
        return clean + radius * output

    @torch.no_grad()
    def sample(self, levels: Tensor, target_sets: Sequence[Tensor]) -> Iterator[Tensor]:
        for targets in target_sets:
            condition = self.places(targets.to(levels.device))
            yield self.generate(from_levels(levels), condition, float(self.budget.radius))
