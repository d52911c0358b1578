"""Defences: modules from RGB in [0, 1] to RGB in [0, 1], to stand in front of any classifier."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from torch import nn

from spillover.defenses.nrp import NRP
from spillover.defenses.simple import JPEG, Average, BitDepth, Gaussian, Median
from spillover.errors import explain_failure, look_up
from spillover.models import Classifier
from spillover.models.loading import label

DEFENSES: dict[str, type[nn.Module]] = {
    "jpeg": JPEG,
    "bit-depth": BitDepth,
    "gaussian": Gaussian,
    "median": Median,
    "average": Average,
    "nrp": NRP,
}


def load_defense(spec: str | Mapping[str, Any]) -> nn.Module:
    """A name, `name:first argument`, or a mapping of `class_path`, `init_args` and `name`."""
    with explain_failure(f"Cannot load the defence {label(spec)!r}"):
        if isinstance(spec, str):
            name, colon, text = spec.partition(":")
            kind = look_up(name.lower(), DEFENSES, "defence")
            defense = kind(text if kind is NRP else int(text)) if colon else kind()
        else:
            defense = resolve_name(spec["class_path"])(**spec.get("init_args", {}))
    return defense.requires_grad_(False).eval()


def defend(classifier: Classifier, defense: str | Mapping[str, Any]) -> Classifier:
    """A defence in front of a classifier is a classifier."""
    network = nn.Sequential(load_defense(defense), classifier)
    return Classifier(network, name=f"{classifier.name} behind {label(defense)}")
