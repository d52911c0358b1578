"""Published methods, each a choice of parts."""

from typing import Any

from torch import nn

from spillover.attacks.baselines import LowerBoundQuantization
from spillover.attacks.estimators import IntegratedGradients
from spillover.attacks.loop import Attack
from spillover.attacks.views import Affine, OneOf, ResizePad, View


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
        **loop: Any,
    ) -> None:
        estimator = IntegratedGradients(
            view or OneOf([Affine(), ResizePad()]),
            LowerBoundQuantization(regions),
            transformations,
            baselines,
            points,
            position,
        )
        super().__init__(model, estimator, **loop)


METHODS: dict[str, type[Attack]] = {"mumodig": MuMoDIG}
