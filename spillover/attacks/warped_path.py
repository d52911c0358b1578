"""Spillover's own method, behind `spillover-fast` and `spillover-plus`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from spillover.attacks.estimators import PerturbationPath
from spillover.attacks.loop import Attack
from spillover.attacks.losses import Loss, LossName
from spillover.attacks.rules import Rule, RuleName, Shortcuts
from spillover.attacks.views import Chain, Colour, View, Warp


class WarpedPath(Attack):
    """Many long steps, each on one warped view of a point between the clean image and x.

    Args:
        model: The surrogate.
        steps: K, the number of steps.
        start: The least share of the perturbation that a point has.
        view: The transformation; by default a warp and a change of colour.
        copies: How many points and views a step averages.
        gamma: The damping of the gradient through residual branches; 1 for none.
    """

    revision = 2

    def __init__(
        self,
        model: nn.Module,
        *,
        steps: int = 70,
        start: float = 0.4,
        view: View | None = None,
        copies: int = 1,
        gamma: float = 0.7,
        loss: LossName | Loss = "soft-cross-entropy",
        smoothing: int = 5,
        rules: Sequence[RuleName | Rule] = (),
        **loop: Any,
    ) -> None:
        super().__init__(
            model,
            PerturbationPath(view or Chain([Warp(), Colour()]), start, copies),
            steps=steps,
            loss=loss,
            smoothing=smoothing,
            rules=[Shortcuts(gamma), *rules],
            **loop,
        )

    def default_step_size(self, epsilon: float | Tensor) -> float | Tensor:
        return 2 * epsilon / self.steps**0.5
