"""Published attacks that read or change the surrogate's hidden layers."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from spillover.attacks.estimators import (
    BlackBoxFeatures,
    DecayedFeatures,
    GlobalLocal,
    NeuronAttribution,
)
from spillover.attacks.loop import Attack
from spillover.attacks.mixing import MixedFeatures
from spillover.attacks.rivals import diverse
from spillover.errors import InputError, require
from spillover.models import Classifier
from spillover.models.copying import unwrapped


class NAA(Attack):
    """Neuron Attribution-based Attack; `layer` has a default for ResNets, Inception-v3 and ViTs."""

    def __init__(
        self, model: nn.Module, *, layer: str | None = None, points: int = 30, **loop: Any
    ) -> None:
        layer = _find_layer(model, layer, ("layer1", "Mixed_5b", "blocks.3"))
        super().__init__(model, NeuronAttribution(layer, points), **loop)


class BFA(Attack):
    """Black-box Feature-driven Attack; `layer` has a default for ResNets, Inception-v3 and ViTs."""

    def __init__(
        self,
        model: nn.Module,
        *,
        layer: str | None = None,
        points: int = 30,
        reach: float = 28.0,
        **loop: Any,
    ) -> None:
        layer = _find_layer(model, layer, ("layer2.1", "Mixed_5b", "blocks.3"))
        super().__init__(model, BlackBoxFeatures(layer, points, reach), **loop)


class ILPD(Attack):
    """Intermediate-Level Perturbation Decay; `layer` has the defaults of BFA's."""

    def __init__(
        self,
        model: nn.Module,
        *,
        layer: str | None = None,
        share: float = 0.1,
        noise: float = 0.05,
        **loop: Any,
    ) -> None:
        layer = _find_layer(model, layer, ("layer2.3", "layer2.1", "Mixed_5b", "blocks.3"))
        super().__init__(model, DecayedFeatures(layer, share, noise), **loop)


class CFM(Attack):
    """Clean Feature Mixup and, with `tuning`, Feature Tuning Mixup. The names add their
    schedule."""

    def __init__(
        self,
        model: nn.Module,
        *,
        probability: float = 0.1,
        ratio: float = 0.75,
        tuning: float = 0.0,
        **loop: Any,
    ) -> None:
        estimator = MixedFeatures(diverse(1.0, canvas=340 / 299), probability, ratio, tuning)
        super().__init__(model, estimator, **loop)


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
            model, GlobalLocal(diverse(diversity), layer, area, similarity_weight), **loop
        )


def _find_layer(model: nn.Module, layer: str | None, defaults: Sequence[str]) -> str:
    names = dict(
        (model.network if isinstance(model, Classifier) else unwrapped(model)).named_modules()
    )
    candidates = [layer] if layer else defaults
    for candidate in candidates:
        if candidate in names:
            return candidate
    raise InputError(f"The surrogate has no layer {' or '.join(candidates)}; name one as `layer`.")
