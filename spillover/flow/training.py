"""Cascading Distribution Shift Training (Algorithm 1), masked (Algorithm 3), and its ablations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.critic import Critic
from spillover.draws import Draws
from spillover.errors import require
from spillover.flow.dual_flow import DualFlow
from spillover.masks import erase_squares

Constraint = Literal["clip", "l2"]


class Step(NamedTuple):
    k: int
    """Counts down from N to 1."""
    loss: Tensor
    clipped_share: Tensor


class _Estimate(NamedTuple):
    """The reverse flow after one step."""

    k: int
    x: Tensor
    earlier: int
    """The time that `x` is at."""
    x_0: Tensor
    """x̂₀, its estimate of where the flow ends."""


@dataclass(frozen=True, kw_only=True)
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

    def steps(self, flow: DualFlow, f: Critic, clean: Tensor, draws: Draws) -> Iterator[Step]:
        """Algorithm 1 for one batch. Update θ after each loss: the next then sees the new
        weights."""
        c, targets = flow.draw_targets(draws)  # sample c ~ C
        with torch.no_grad(), flow.fresh_casts():
            x_0 = flow.backbone.encode(clean)
            inverts = flow.recipe.variant == "cascading-ode" or self.constraint == "l2"
            forward = flow.forward_flow(x_0, flow.grid) if inverts else [x_0]  # for t = 1 to N

        for estimate in _REVERSE_FLOWS[flow.recipe.variant](
            flow, forward, c, draws
        ):  # for t = N to 1
            with flow.fresh_casts():
                images = flow.backbone.decode(estimate.x_0, clean)
                images = erase_squares(images, clean, self.mask_share, draws)
                clipped = flow.budget.clip(images, clean)  # x̂₀ = clip(x̂₀, x − ε, x + ε)
                if self.constraint == "clip":
                    loss = f(clipped, targets, draws.fork(estimate.k))  # CE(f(x̂₀), c)
                else:
                    pull = F.mse_loss(estimate.x, forward[flow.grid.index(estimate.earlier)])
                    loss = f(images, targets, draws.fork(estimate.k)) + self.l2_weight * pull
            yield Step(estimate.k, loss, (clipped != images).float().mean())


def _cascading_ode(
    flow: DualFlow, forward: list[Tensor], c: Tensor, draws: Draws
) -> Iterator[_Estimate]:
    """The paper's method: from the forward flow's end, each step starts where the last one
    ended."""
    return _cascade(flow, forward[-1], c, noise=None)


def _cascading_sde(
    flow: DualFlow, forward: list[Tensor], c: Tensor, draws: Draws
) -> Iterator[_Estimate]:
    return _cascade(flow, flow.add_noise(forward[0], flow.grid[-1], draws), c, noise=draws)


def _cascade(flow: DualFlow, x: Tensor, c: Tensor, noise: Draws | None) -> Iterator[_Estimate]:
    for k in range(len(flow.grid) - 1, 0, -1):
        t, earlier = flow.grid[k], flow.grid[k - 1]
        with flow.fresh_casts():
            x, x_0 = flow.reverse_step(x.detach(), t, earlier, c, noise)
        yield _Estimate(k, x, earlier, x_0)


def _random_sde(
    flow: DualFlow, forward: list[Tensor], c: Tensor, draws: Draws
) -> Iterator[_Estimate]:
    """No cascade: every update starts from the clean latent, noised to a time of its own."""
    for k in range(len(flow.grid) - 1, 0, -1):
        t = draws.to_device(draws.choice(flow.grid[-1]) + 1)
        with flow.fresh_casts():
            x, x_0 = flow.reverse_step(flow.add_noise(forward[0], t, draws), t, 0, c, None)
        yield _Estimate(k, x, 0, x_0)


_REVERSE_FLOWS = {
    "cascading-ode": _cascading_ode,
    "cascading-sde": _cascading_sde,
    "random-sde": _random_sde,
}
