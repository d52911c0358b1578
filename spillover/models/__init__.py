"""Image classifiers, as surrogates and as victims."""

from spillover.models.classifier import Classifier, ensemble
from spillover.models.loading import load_classifier

__all__ = ["Classifier", "ensemble", "load_classifier"]
