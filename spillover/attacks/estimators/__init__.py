"""Gradient estimators: which direction a step of the attack takes."""

from spillover.attacks.estimators.base import Estimator, Mean, PatchOut, Pooled, Smoothed
from spillover.attacks.estimators.deformed import Deformed
from spillover.attacks.estimators.features import (
    BlackBoxFeatures,
    DecayedFeatures,
    GlobalLocal,
    NeuronAttribution,
)
from spillover.attacks.estimators.integrated import (
    AugmentedPaths,
    IntegratedGradients,
    PerturbationPath,
)
from spillover.attacks.estimators.neighbours import Flattened, Neighbours, Relevance, VarianceTuned
from spillover.attacks.estimators.sampled import Admixed, PerturbedOperators, Spectra, Views

__all__ = [
    "Admixed",
    "AugmentedPaths",
    "BlackBoxFeatures",
    "DecayedFeatures",
    "Deformed",
    "Estimator",
    "Flattened",
    "GlobalLocal",
    "IntegratedGradients",
    "Mean",
    "Neighbours",
    "NeuronAttribution",
    "PatchOut",
    "PerturbationPath",
    "PerturbedOperators",
    "Pooled",
    "Relevance",
    "Smoothed",
    "Spectra",
    "VarianceTuned",
    "Views",
]
