"""Transferable adversarial attacks on image classifiers, in plain PyTorch."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spillover.attacks import Attack, MuMoDIG, create_attack
    from spillover.defenses import defend
    from spillover.errors import InputError
    from spillover.evaluation.library import audit, evaluate
    from spillover.flow import DualFlow
    from spillover.generators import Generator
    from spillover.models import Classifier, ensemble, load_classifier

__all__ = [
    "Attack",
    "Classifier",
    "DualFlow",
    "Generator",
    "InputError",
    "MuMoDIG",
    "audit",
    "create_attack",
    "defend",
    "ensemble",
    "evaluate",
    "load_classifier",
]
__version__ = "0.2.0"

_HOMES = {
    "attacks": ("Attack", "MuMoDIG", "create_attack"),
    "defenses": ("defend",),
    "errors": ("InputError",),
    "evaluation.library": ("audit", "evaluate"),
    "flow": ("DualFlow",),
    "generators": ("Generator",),
    "models": ("Classifier", "ensemble", "load_classifier"),
}

# The build moves cli.py and the Lightning folders into this package. A checkout has them beside
# it, and this gives them the same names there: `spillover.callbacks` and so on.
if not Path(__file__).with_name("cli.py").exists():
    __path__.append(str(Path(__file__).parents[1]))


def __getattr__(name: str) -> object:
    """Import on first use, so that `--help` need not wait for torch."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"spillover.{home}"), name)
    raise AttributeError(f"module 'spillover' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
