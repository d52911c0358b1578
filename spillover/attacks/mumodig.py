"""MuMoDIG, and the ladder of integrated-gradient attacks that leads to it (its Figure 2)."""

from typing import Any

from torch import nn

from spillover.attacks.baselines import Black, LowerBoundQuantization, Transformed, UniformNoise
from spillover.attacks.estimators import Estimator, IntegratedGradients, Pooled
from spillover.attacks.loop import Attack
from spillover.attacks.losses import Loss, LossName
from spillover.attacks.views import Affine, OneOf, ResizePad, View


class MIG(Attack):
    """Momentum Integrated Gradients: one path, from black.

    Args:
        model: The surrogate.
        points: N_I, the number of points on the path.
        weighted: Weight each point by its place on the path, as TransferAttack does.
        loss: What is climbed.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        points: int = 20,
        weighted: bool = False,
        loss: LossName | Loss = "probability",
        **loop: Any,
    ) -> None:
        estimator = IntegratedGradients(
            baseline=Black(), points=points, position=1.0, weighted=weighted
        )
        super().__init__(model, estimator, loss=loss, **loop)


class MuIG(Attack):
    """Multiple Integrated Gradients (Eq. 4): N_B paths of N_I points, from uniform noise."""

    def __init__(
        self,
        model: nn.Module,
        *,
        baselines: int = 6,
        points: int = 6,
        position: float = 0.65,
        **loop: Any,
    ) -> None:
        estimator = IntegratedGradients(
            baseline=UniformNoise(), baselines=baselines, points=points, position=position
        )
        super().__init__(model, estimator, **loop)


class MuMoDIG(Attack):
    """Multiple Monotonic Diversified Integrated Gradients, at the paper's settings.

    Args:
        model: The surrogate.
        transformations: N_T, the number of views besides the image itself.
        baselines: N_B, the number of LBQ baselines for each view.
        points: N_I, the number of points on each path.
        position: λ, where a point lies within its segment.
        regions: N_R, the number of LBQ regions.
        view: The transformation T; by default affine or resize-pad, equally likely.
        all_paths: MuMoDIG_all (Eq. 5): also integrate from each view to the image.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        transformations: int = 6,
        baselines: int = 1,
        points: int = 1,
        position: float = 0.65,
        regions: int = 2,
        view: View | None = None,
        all_paths: bool = False,
        **loop: Any,
    ) -> None:
        view = view or OneOf([Affine(), ResizePad()])
        estimator: Estimator = IntegratedGradients(
            view=view,
            baseline=LowerBoundQuantization(regions),
            transformations=transformations,
            baselines=baselines,
            points=points,
            position=position,
        )
        if all_paths and transformations:
            segments = IntegratedGradients(
                baseline=Transformed(view),
                baselines=transformations,
                points=points,
                position=position,
            )
            estimator = Pooled([estimator, segments])
        super().__init__(model, estimator, **loop)
