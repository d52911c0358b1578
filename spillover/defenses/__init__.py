"""Defences: modules from RGB in [0, 1] to RGB in [0, 1], to stand in front of any classifier."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from torch import nn

from spillover.defenses.nrp import NRP
from spillover.defenses.simple import JPEG, Average, BitDepth, Gaussian, Median
from spillover.errors import explain_failure, look_up
from spillover.models.classifier import Classifier, unframed
from spillover.models.copying import frozen_copy
from spillover.models.loading import label

DefenseSpec = str | Mapping[str, Any] | nn.Module

DEFENSES: dict[str, type[nn.Module]] = {
    "jpeg": JPEG,
    "bit-depth": BitDepth,
    "gaussian": Gaussian,
    "median": Median,
    "average": Average,
    "nrp": NRP,
}


def load_defense(spec: DefenseSpec) -> nn.Module:
    """A name, `name:first argument`, a module, or a mapping of `class_path` and `init_args`."""
    with explain_failure(f"Cannot load the defence {label(spec)!r}"):
        if isinstance(spec, str):
            name, colon, text = spec.partition(":")
            kind = look_up(name.lower(), DEFENSES, "defence")
            defense = kind(text if kind is NRP else int(text)) if colon else kind()
        elif isinstance(spec, Mapping):
            for key in spec:
                look_up(key, dict.fromkeys(("class_path", "init_args", "name")), "defence setting")
            defense = resolve_name(spec["class_path"])(**spec.get("init_args", {}))
        else:
            defense = spec
        return frozen_copy(defense).eval()


def defend(classifier: nn.Module, defense: DefenseSpec) -> Classifier:
    """A defence in front of a classifier is a classifier, and can be attacked as one."""
    inner = Classifier.wrap(classifier)
    return Classifier(
        nn.Sequential(load_defense(defense).to(inner.device), inner),
        size=inner.size,
        name=f"{inner.name} behind {label(defense)}",
        classes=inner.classes,
        framing=unframed,
    )
