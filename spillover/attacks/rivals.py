"""Published attacks that sample views or neighbours, each a choice of parts."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import nn

from spillover.attacks import views
from spillover.attacks.estimators import (
    Admixed,
    AugmentedPaths,
    Deformed,
    Flattened,
    Neighbours,
    PatchOut,
    PerturbedOperators,
    Pooled,
    Relevance,
    Spectra,
    VarianceTuned,
    Views,
)
from spillover.attacks.loop import Attack
from spillover.attacks.rules import Rule, RuleName
from spillover.attacks.updates import Update, UpdateName
from spillover.attacks.views import View, l2t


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
        chain = views.Chain([view or views.Identity(), diverse(diversity)])
        super().__init__(model, Views(chain, copies, scales), **loop)


class GRA(Attack):
    """Gradient Relevance Attack, with `neighbours` uniform within `spread` times the budget."""

    def __init__(
        self,
        model: nn.Module,
        *,
        neighbours: int = 20,
        spread: float = 3.5,
        update: UpdateName | Update = "decay-indicator",
        **loop: Any,
    ) -> None:
        super().__init__(model, Relevance(Neighbours(neighbours, spread)), update=update, **loop)


class VMI(Attack):
    """VMI-FGSM: variance tuning, with `neighbours` uniform within `spread` times the budget."""

    def __init__(
        self, model: nn.Module, *, neighbours: int = 20, spread: float = 1.5, **loop: Any
    ) -> None:
        super().__init__(model, VarianceTuned(Neighbours(neighbours, spread)), **loop)


class PGN(Attack):
    """Penalizing Gradient Norm, with `neighbours` uniform within `spread` times the budget."""

    def __init__(
        self, model: nn.Module, *, neighbours: int = 20, spread: float = 3.0, **loop: Any
    ) -> None:
        super().__init__(model, Flattened(neighbours, spread), **loop)


class SSA(Attack):
    """Spectrum Simulation Attack."""

    def __init__(
        self, model: nn.Module, *, copies: int = 20, spread: float = 0.5, **loop: Any
    ) -> None:
        super().__init__(model, Spectra(copies, spread), **loop)


class Admix(Attack):
    """Admix, with `strength` of each of `copies` donor images, at `scales` brightnesses."""

    def __init__(
        self,
        model: nn.Module,
        *,
        copies: int = 3,
        scales: int = 5,
        strength: float = 0.2,
        **loop: Any,
    ) -> None:
        super().__init__(model, Admixed(copies, scales, strength), **loop)


class DeCowA(Attack):
    """Deformation-Constrained Warping Attack."""

    def __init__(
        self, model: nn.Module, *, copies: int = 20, reach: float = 1.0, **loop: Any
    ) -> None:
        super().__init__(model, Deformed(copies, reach), **loop)


class L2T(Attack):
    """Learning to Transform, with the uniform policy that its published rate barely changes."""

    def __init__(self, model: nn.Module, *, copies: int = 100, **loop: Any) -> None:
        super().__init__(model, Views(views.Chain([l2t.operations()] * 2), copies), **loop)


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
    """Block Shuffle and Rotation; `degrees` is the rotations' bound or, if normal, deviation."""

    def __init__(
        self,
        model: nn.Module,
        *,
        copies: int = 20,
        splits: int = 3,
        degrees: float = 24.0,
        distribution: Literal["uniform", "normal"] = "uniform",
        **loop: Any,
    ) -> None:
        view = views.BlockShuffle(views.Rotate(degrees, distribution), splits)
        super().__init__(model, Views(view, copies), **loop)


class OPS(Attack):
    """Operator-Perturbation-based Stochastic optimisation."""

    def __init__(
        self,
        model: nn.Module,
        *,
        noises: int = 30,
        operators: int = 30,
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
        radii = [halves / 2 for halves in range(1, 7)]
        estimator = Pooled([Views(), PerturbedOperators(operator, noises, operators, radii)])
        super().__init__(model, estimator, **loop)


class PAM(Attack):
    """Path-Augmented Method."""

    def __init__(self, model: nn.Module, *, scales: int = 4, paths: int = 8, **loop: Any) -> None:
        super().__init__(model, Pooled([Views(), AugmentedPaths(scales, paths)]), **loop)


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


class S4ST(Attack):
    """S4ST's view; the name `s4st` adds its loss and schedule."""

    def __init__(self, model: nn.Module, *, ratio: float = 1.7, **loop: Any) -> None:
        flips = views.OneOf([views.Flip("vertical"), views.Flip("horizontal")])
        change = views.OneOf([flips, *[views.Jitter()] * 4])
        super().__init__(model, Views(views.Chain([change, views.BlockScaling(ratio)])), **loop)


def diverse(probability: float, canvas: float = 1.1) -> View:
    """DIM's view."""
    return views.Sometimes(views.ResizePad(canvas), probability)
