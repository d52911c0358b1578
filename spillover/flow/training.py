"""Cascading Distribution Shift Training (Algorithm 1), masked (Algorithm 3), and its ablations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.draws import Draws
from spillover.errors import require
from spillover.flow.dual_flow import DualFlow
from spillover.masks import erase_squares
from spillover.models import Classifier

Constraint = Literal["clip", "l2"]


class Step(NamedTuple):
    k: int
    """Counts down from N to 1."""
    loss: Tensor
    clipped_share: Tensor


@dataclass(frozen=True)
class Training:
    """
    Args:
        mask_share: The share of the perturbation that Algorithm 3's random squares erase.
        constraint: How training respects the budget: by clipping, or by an L2 pull towards the
            forward trajectory (Table 6).
        l2_weight: The weight of that pull, a mean squared distance between latents.
    """

    mask_share: float = 0.0
    constraint: Constraint = "clip"
    l2_weight: float = 100.0

    def __post_init__(self) -> None:
        require(self.l2_weight >= 0, f"l2_weight must be 0 or more, not {self.l2_weight}.")

    def steps(
        self, flow: DualFlow, surrogate: Classifier, clean: Tensor, draws: Draws
    ) -> Iterator[Step]:
        """The N losses of one batch. Update θ after each: the next then sees the new weights."""
        backbone, grid, variant = flow.backbone, flow.grid, flow.recipe.variant
        condition = draws.choice(len(flow.recipe.targets))  # c ~ C
        targets = draws.to_device(torch.tensor(list(flow.recipe.targets))[condition])
        condition = draws.to_device(condition)

        with torch.no_grad(), flow.fresh_casts():
            x_0 = backbone.encode(clean)
            needs_ode = variant == "cascading-ode" or self.constraint == "l2"
            trajectory = flow.forward_flow(x_0, grid) if needs_ode else []
        x = trajectory[-1] if variant == "cascading-ode" else flow.add_noise(x_0, grid[-1], draws)

        for k in range(len(grid) - 1, 0, -1):
            t: Tensor | int = grid[k]
            earlier = grid[k - 1]
            if variant == "random-sde":  # No cascade: every update starts from the clean latent.
                t, earlier = draws.to_device(draws.choice(grid[-1]) + 1), 0
                x = flow.add_noise(x_0, t, draws)
            with flow.fresh_casts():
                noise = draws if variant == "cascading-sde" else None
                x, estimate = flow.reverse_step(x.detach(), t, earlier, condition, noise)
                images = backbone.decode(estimate, clean)
                images = erase_squares(images, clean, self.mask_share, draws)
                clipped = flow.budget.clip(images, clean)
                if self.constraint == "clip":
                    loss = F.cross_entropy(surrogate(clipped), targets)
                else:
                    pull = F.mse_loss(x, trajectory[grid.index(earlier)])
                    loss = F.cross_entropy(surrogate(images), targets) + self.l2_weight * pull
            yield Step(k, loss, (clipped != images).float().mean())
