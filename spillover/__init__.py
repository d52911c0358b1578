"""Transferable adversarial attacks on image classifiers, in plain PyTorch."""

from spillover.attacks import Attack, MuMoDIG, create_attack
from spillover.defenses import defend
from spillover.errors import InputError
from spillover.flow import DualFlow
from spillover.models import Classifier, ensemble, load_classifier

__all__ = [
    "Attack",
    "Classifier",
    "DualFlow",
    "InputError",
    "MuMoDIG",
    "create_attack",
    "defend",
    "ensemble",
    "load_classifier",
]
__version__ = "0.1.0"
