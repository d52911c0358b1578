"""Spillover's own method, behind `spillover-fast`, `spillover-plus` and `spillover-targeted`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from spillover.attacks.estimators import PerturbationPath
from spillover.attacks.loop import Attack
from spillover.attacks.losses import at_temperature
from spillover.attacks.rules import Rule, RuleName, Shortcuts, Soften
from spillover.attacks.updates import Update, UpdateName
from spillover.attacks.views import Chain, Colour, View, Warp
from spillover.errors import require


class WarpedPath(Attack):
    """Long steps, each on one warped view of a point between the clean image and x.

    Args:
        model: The surrogate.
        steps: K, the number of steps.
        reach: Unless step_size is given, a step is this many times ε/√K.
        start: The least share of the perturbation that a point has.
        view: The transformation; by default a warp and a change of colour.
        copies: How many points and views a step averages.
        gamma: The damping of the gradient through residual branches; 1 for none.
        soften: Give ReLU and max-pooling soft derivatives.
        temperature: The logits are divided by this before the loss.
    """

    revision = 2

    def __init__(
        self,
        model: nn.Module,
        *,
        steps: int = 70,
        reach: float = 3.0,
        start: float = 0.6,
        view: View | None = None,
        copies: int = 1,
        gamma: float = 0.7,
        soften: bool = True,
        temperature: float = 1.0,
        update: UpdateName | Update = "slowing",
        rules: Sequence[RuleName | Rule] = (),
        **loop: Any,
    ) -> None:
        require(reach >= 0.1, f"reach must be 0.1 or more, not {reach}.")
        require(temperature > 0, f"temperature must be above 0, not {temperature}.")
        self.reach = reach
        super().__init__(
            model,
            PerturbationPath(view or Chain([Warp(), Colour()]), start, copies),
            steps=steps,
            update=update,
            rules=[Shortcuts(gamma), *rules, *[Soften()] * soften],
            **loop,
        )
        self.loss = partial(at_temperature, self.loss, temperature)

    def default_step_size(self, epsilon: float | Tensor) -> float | Tensor:
        return self.reach * epsilon / self.steps**0.5
