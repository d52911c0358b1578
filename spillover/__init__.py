"""Transferable adversarial attacks on image classifiers, in plain PyTorch."""

from spillover.attacks import Attack, MuMoDIG
from spillover.errors import InputError
from spillover.flow import DualFlow
from spillover.models import Classifier, load_classifier

__all__ = ["Attack", "Classifier", "DualFlow", "InputError", "MuMoDIG", "load_classifier"]
__version__ = "0.1.0"
