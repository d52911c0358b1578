"""From the network's output to an adversarial image."""

import torch
from torch import Tensor, nn

from spillover.budget import Budget
from spillover.filters import gaussian_blur
from spillover.generators.network import ResidualNetwork
from spillover.generators.recipe import METHODS, GeneratorRecipe
from spillover.models.text import class_prompts, clip_embeddings
from spillover.precision import autocast


class Generator(nn.Module):
    fingerprint = ""
    """A generator is trained from scratch, so it has no base model to recognise."""

    def __init__(self, recipe: GeneratorRecipe) -> None:
        super().__init__()
        self.recipe, self.method = recipe, METHODS[recipe.method]
        self.budget = Budget(recipe.epsilon)
        if self.method.condition == "text":
            vectors = clip_embeddings(recipe.text_encoder, class_prompts(recipe.targets.values()))
        else:
            count = len(recipe.targets)
            vectors = torch.eye(count) if self.method.condition else torch.empty(count, 0)
        self.vectors = nn.Parameter(vectors, requires_grad=False)
        self.network = ResidualNetwork(
            recipe.width, vectors.shape[1], self.method.condition == "text", self.method.dropout
        )

    def forward(self, clean: Tensor, condition: Tensor) -> Tensor:
        """Images before their clip. `condition` numbers each one's target among the recipe's."""
        output, radius = self.network(clean, self.vectors[condition]), self.budget.radius
        if self.method.smooth:
            with autocast(clean.device, bf16=False):
                output = gaussian_blur(output, 3, 1.0, "replicate")
        if self.method.output == "image":
            return (output + 1) / 2
        if self.method.output == "rescaled":
            largest = output.detach().abs().amax((2, 3), keepdim=True)
            return clean + output * (radius / largest).nan_to_num().clamp(max=1)
        return clean + radius * output

    def trained_parameters(self) -> dict[str, Tensor]:
        """The weights, with BatchNorm's statistics."""
        return self.network.state_dict()
