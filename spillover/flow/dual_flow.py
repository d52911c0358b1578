"""The two flows, and sampling from them (Algorithm 2)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from spillover.budget import from_levels
from spillover.draws import Draws
from spillover.errors import require
from spillover.flow.loading import load_backbone
from spillover.flow.recipe import Recipe, Sampler
from spillover.trained import Network, Trainable, TrainedWeights

# Targets share a pass of the UNet up to this many latent positions; 44 × 44 is an image at 352 px.
_POSITIONS_AT_ONCE = {"cpu": 8 * 44**2, "cuda": 64 * 44**2}


class DualFlow(Network):
    """A generator of targeted adversarial images. Once trained, it needs no classifier.

    The networks run in bfloat16 if the caller has turned autocast on, and in float32 otherwise.
    """

    recipe: Recipe

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.backbone = load_backbone(recipe)
        self.grid = self.backbone.grid(recipe.tau, recipe.steps)
        self.eval()

    @classmethod
    def load(cls, path: str | Path, backbone: str | None = None) -> Self:
        """A trained flow from an adapter or a checkpoint; `backbone` if the base model moved."""
        adapter = TrainedWeights.read(path, Recipe)
        flow = cls(replace(adapter.recipe, backbone=backbone or adapter.recipe.backbone))
        flow.adopt(adapter)
        return flow

    @property
    def trainable(self) -> Trainable:
        return self.backbone

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode: training follows the very trajectory that sampling does."""
        return super().train(False)

    def forward_flow(self, x: Tensor, grid: Sequence[int]) -> list[Tensor]:
        """Eq. 1: the frozen, unconditional ODE's state at every time from 0 to τ."""
        trajectory, sigma, adapter = [x], self.backbone.sigma, self.backbone.adapter
        with torch.no_grad(), adapter.replaced_by(adapter.absent()):
            for t, later in pairwise(grid):
                x = x + self.backbone.velocity(x, t, None, later) * (sigma(later) - sigma(t))
                trajectory.append(x)
        return trajectory

    def add_noise(self, x: Tensor, t: Tensor | int, draws: Draws) -> Tensor:
        """The SDE variants' forward process: straight from 0 to t."""
        return x + self.backbone.sigma(t) * draws.normal(*x.shape[1:])

    def reverse_step(
        self, x: Tensor, t: Tensor | int, earlier: int, condition: Tensor, noise: Draws | None
    ) -> tuple[Tensor, Tensor]:
        """Eq. 2 from t to `earlier`: the next state and x̂₀. With `noise`, DDPM instead of DDIM."""
        now, then = self.backbone.sigma(t), self.backbone.sigma(earlier)
        velocity = self.backbone.velocity(x, t, condition)
        estimate = x - velocity * now
        if noise is None:
            return x - velocity * (now - then), estimate
        kept = then**2 / now
        fresh = (then**2 - kept**2).sqrt() * noise.normal(*x.shape[1:])
        return x - velocity * (now - kept) + fresh, estimate

    @torch.no_grad()
    def sample(
        self,
        levels: Tensor,
        target_sets: Sequence[Tensor],
        *,
        steps: int | None = None,
        sampler: Sampler = "ddim",
        seed: int = 0,
    ) -> Iterator[Tensor]:
        """Algorithm 2 up to its clip: unclipped images for each set of per-image targets.

        The forward flow ignores the target, so it runs once for all the sets.

        Args:
            steps: N, if not the one that the flow was trained with.
            sampler: The reverse flow's solver.
            seed: With an image's pixels, this decides any noise that it gets.
        """
        require(sampler in ("ddim", "ddpm"), f"sampler must be ddim or ddpm, not {sampler!r}.")
        conditions = [self.places(t.to(levels.device)) for t in target_sets]
        grid = self.grid if steps is None else self.backbone.grid(self.recipe.tau, steps)
        clean, draws = from_levels(levels), Draws.for_images(seed, levels)
        start = self.backbone.encode(clean)
        if self.recipe.variant == "cascading-ode":
            start = self.forward_flow(start, grid)[-1]
        else:
            start = self.add_noise(start, grid[-1], draws)
        merged = self.backbone.adapter.merged()
        rows = _POSITIONS_AT_ONCE.get(start.device.type, 0) // start[0, 0].numel()
        for group in torch.stack(conditions).split(max(1, rows // len(start))):
            x, streams = start.repeat(len(group), 1, 1, 1), draws.repeat(len(group))
            with self.backbone.adapter.replaced_by(merged):
                for t, earlier in pairwise(reversed(grid)):
                    noise = streams.fork(t) if sampler == "ddpm" else None
                    x, _ = self.reverse_step(x, t, earlier, group.flatten(), noise)
            yield from (self.backbone.decode(latents, clean) for latents in x.split(len(start)))
