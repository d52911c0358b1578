"""Gradient estimators: which direction a step of the attack takes."""

from spillover.attacks.estimators.base import Estimator, Mean, PatchOut, Pooled, Smoothed
from spillover.attacks.estimators.features import GlobalLocal, NeuronAttribution
from spillover.attacks.estimators.integrated import (
    AugmentedPaths,
    IntegratedGradients,
    PerturbationPath,
)
from spillover.attacks.estimators.sampled import Neighbourhood, PerturbedOperators, Views

__all__ = [
    "AugmentedPaths",
    "Estimator",
    "GlobalLocal",
    "IntegratedGradients",
    "Mean",
    "Neighbourhood",
    "NeuronAttribution",
    "PatchOut",
    "PerturbationPath",
    "PerturbedOperators",
    "Pooled",
    "Smoothed",
    "Views",
]
