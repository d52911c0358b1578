"""The iterative attacks that the two papers compare with, each a choice of parts."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from spillover.attacks import views
from spillover.attacks.estimators import (
    AugmentedPaths,
    GlobalLocal,
    Neighbourhood,
    NeuronAttribution,
    PatchOut,
    PerturbedOperators,
    Pooled,
    Views,
)
from spillover.attacks.loop import Attack
from spillover.attacks.rules import Rule, RuleName
from spillover.attacks.updates import Update, UpdateName
from spillover.attacks.views import View
from spillover.errors import InputError, require
from spillover.models import Classifier


class MIM(Attack):
    """The Momentum Iterative Method and, by its options, DIM, SIM and any attack by views.

    Args:
        model: The surrogate.
        diversity: DIM: the chance that a gradient is taken through a resize-pad.
        scales: SIM: the number of copies at brightness 1, 1/2, 1/4 and so on.
        view: A transformation to take gradients through.
        copies: How many views a step averages.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        diversity: float = 0.0,
        scales: int = 1,
        view: View | None = None,
        copies: int = 1,
        **loop: Any,
    ) -> None:
        chain = views.Chain([view or views.Identity(), _diverse(diversity)])
        super().__init__(model, Views(chain, copies, scales), **loop)


class GRA(Attack):
    """Gradient Relevance Attack, with `neighbours` uniform within `spread` times the budget."""

    def __init__(
        self,
        model: nn.Module,
        *,
        neighbours: int = 20,
        spread: float = 3.5,
        epsilon: float = 16,
        update: UpdateName | Update = "decay-indicator",
        **loop: Any,
    ) -> None:
        super().__init__(
            model,
            Neighbourhood(neighbours, spread * epsilon),
            epsilon=epsilon,
            update=update,
            **loop,
        )


class SSA(Attack):
    """Spectrum Simulation Attack."""

    def __init__(
        self,
        model: nn.Module,
        *,
        copies: int = 20,
        spread: float = 0.5,
        epsilon: float = 16,
        **loop: Any,
    ) -> None:
        estimator = Views(views.Spectrum(epsilon, spread), copies, through_view=False)
        super().__init__(model, estimator, epsilon=epsilon, **loop)


class SIA(Attack):
    """Structure Invariant Attack: each block gets one of the first `operations` of ten."""

    def __init__(
        self,
        model: nn.Module,
        *,
        copies: int = 20,
        splits: int = 3,
        operations: int = 10,
        **loop: Any,
    ) -> None:
        view = views.BlockOperations(operations, splits)
        super().__init__(model, Views(view, copies), **loop)


class BSR(Attack):
    """Block Shuffle and Rotation; `degrees` is the rotations' deviation, 0.2 radians."""

    def __init__(
        self,
        model: nn.Module,
        *,
        copies: int = 20,
        splits: int = 2,
        degrees: float = 11.46,
        **loop: Any,
    ) -> None:
        view = views.BlockShuffle(views.Rotate(degrees, "normal"), splits)
        super().__init__(model, Views(view, copies), **loop)


class OPS(Attack):
    """Operator-Perturbation-based Stochastic optimisation."""

    def __init__(
        self,
        model: nn.Module,
        *,
        noises: int = 30,
        operators: int = 30,
        epsilon: float = 16,
        **loop: Any,
    ) -> None:
        basic = views.OneOf(
            [
                views.Identity(),
                *(views.Shift("vertical"), views.Shift("horizontal")),
                *(views.Flip("vertical"), views.Flip("horizontal")),
                *(views.Rotate(d, "fixed") for d in (5, -5, 15, -15, 45, -45, 90, -90, 180)),
                *(views.Scale(1 / divisor, 1 / divisor) for divisor in range(2, 9)),
                *(views.ResizePad(tenths / 10) for tenths in range(11, 30, 2)),
            ]
        )
        operator = views.OneOf([views.Chain([basic] * length) for length in (2, 3, 4)])
        radii = [2 * epsilon * quarters / 4 for quarters in range(1, 7)]
        estimator = Pooled([Views(), PerturbedOperators(operator, noises, operators, radii)])
        super().__init__(model, estimator, epsilon=epsilon, **loop)


class PAM(Attack):
    """Path-Augmented Method."""

    def __init__(self, model: nn.Module, *, scales: int = 4, paths: int = 8, **loop: Any) -> None:
        super().__init__(model, Pooled([Views(), AugmentedPaths(scales, paths)]), **loop)


class NAA(Attack):
    """Neuron Attribution-based Attack; `layer` has a default for ResNets and Inception-v3."""

    def __init__(
        self, model: nn.Module, *, layer: str | None = None, points: int = 30, **loop: Any
    ) -> None:
        layer = _find_layer(model, layer, ("layer1", "Mixed_5b"))
        super().__init__(model, NeuronAttribution(layer, points), **loop)


class PNAPatchOut(Attack):
    """Pay No Attention and PatchOut, as an attack of its own."""

    def __init__(
        self,
        model: nn.Module,
        *,
        l2_weight: float = 0.1,
        rules: Sequence[RuleName | Rule] = (),
        **loop: Any,
    ) -> None:
        estimator = PatchOut(Views(), through_mask=True, l2_weight=l2_weight)
        super().__init__(model, estimator, rules=["pna", *rules], **loop)


class SU(Attack):
    """Self-Universality's estimator; the name `su` adds its loss and schedule.

    `layer` has a default for ResNets and Inception-v3.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        layer: str | None = None,
        area: float = 0.1,
        similarity_weight: float = 0.001,
        diversity: float = 0.7,
        **loop: Any,
    ) -> None:
        require(0 < area <= 1, f"area must be in (0, 1], not {area}.")
        layer = _find_layer(model, layer, ("layer3", "Mixed_6e"))
        super().__init__(
            model, GlobalLocal(_diverse(diversity), layer, area, similarity_weight), **loop
        )


def _diverse(probability: float) -> View:
    return views.Sometimes(views.ResizePad(1.1), probability)


def _find_layer(model: nn.Module, layer: str | None, defaults: Sequence[str]) -> str:
    names = dict((model.network if isinstance(model, Classifier) else model).named_modules())
    candidates = [layer] if layer else defaults
    for candidate in candidates:
        if candidate in names:
            return candidate
    raise InputError(f"The surrogate has no layer {' or '.join(candidates)}; name one as `layer`.")
