"""Image classifiers, as surrogates and as victims."""

from spillover.models.classifier import Classifier
from spillover.models.loading import load_classifier

__all__ = ["Classifier", "load_classifier"]
