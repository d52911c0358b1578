"""Spillover's own method, behind `spillover-fast` and `spillover-plus`."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from spillover.attacks.estimators import PerturbationPath
from spillover.attacks.loop import Attack
from spillover.attacks.losses import Loss, LossName
from spillover.attacks.rules import Rule, RuleName, Shortcuts
from spillover.attacks.views import Chain, Colour, View, Warp
from spillover.errors import require


class WarpedPath(Attack):
    """Many long steps, each on one warped view of a point between the clean image and x.

    Args:
        model: The surrogate.
        steps: K, the number of steps.
        step_size: α, in 8-bit levels; 2·epsilon/√K by default.
        start: The least share of the perturbation that a point has.
        view: The transformation; by default a warp and a change of colour.
        copies: How many points and views a step averages.
        gamma: The damping of the gradient through residual branches; 1 for none.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        steps: int = 70,
        step_size: float | None = None,
        start: float = 0.4,
        view: View | None = None,
        copies: int = 1,
        gamma: float = 0.7,
        epsilon: float = 16,
        loss: LossName | Loss = "soft-cross-entropy",
        smoothing: int = 5,
        rules: Sequence[RuleName | Rule] = (),
        **loop: Any,
    ) -> None:
        require(steps >= 1, f"steps must be 1 or more, not {steps}.")
        if step_size is None and epsilon > 0:
            step_size = 2 * epsilon / steps**0.5
        super().__init__(
            model,
            PerturbationPath(view or Chain([Warp(), Colour()]), start, copies),
            epsilon=epsilon,
            steps=steps,
            step_size=step_size,
            loss=loss,
            smoothing=smoothing,
            rules=[Shortcuts(gamma), *rules],
            **loop,
        )
