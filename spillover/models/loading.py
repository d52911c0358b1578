"""Classifiers by name or by specification."""

from collections.abc import Mapping, Sequence
from typing import Any

import timm
import torchvision

from spillover.errors import explain_failure, require, suggestion
from spillover.models.classifier import Classifier, ensemble
from spillover.models.own import load_own
from spillover.models.papers import PAPER_MODELS

ModelSpec = str | Mapping[str, Any]


def load_classifier(spec: ModelSpec | Sequence[ModelSpec]) -> Classifier:
    """Load a classifier, or from a list an ensemble. `spec` is one of:

    - a name from the papers, such as `RN-101`;
    - timm's `architecture.tag`, `hf-hub:owner/repo` or `local-dir:folder`;
    - `torchvision:architecture.WEIGHTS`;
    - a mapping that describes your own model (`spillover.models.own.OwnModel`).

    The result's `name` is the resolved one: `resnet18` becomes `resnet18.a1_in1k`.
    """
    if not isinstance(spec, str | Mapping):
        return ensemble([load_classifier(member) for member in spec])
    resolved = PAPER_MODELS.get(spec, spec) if isinstance(spec, str) else spec
    with explain_failure(f"Cannot load the model {label(spec)!r}"):
        return _load_named(resolved) if isinstance(resolved, str) else load_own(resolved)


def label(spec: ModelSpec | Sequence[ModelSpec]) -> str:
    """What the user calls a model."""
    if isinstance(spec, Mapping):
        keys = ("name", "weights", "program", "class_path", "architecture")
        return str(next((spec[key] for key in keys if spec.get(key)), "unnamed"))
    return spec if isinstance(spec, str) else " + ".join(map(label, spec))


def _load_named(name: str) -> Classifier:
    source, colon, location = name.partition(":")
    if source == "torchvision":
        return _load_torchvision(location)
    if not colon:
        known = timm.list_pretrained()
        require(
            name in known or name in {model.partition(".")[0] for model in known},
            f"Unknown model {name!r}.{suggestion(name, [*PAPER_MODELS, *known])}",
        )
    classifier = Classifier.wrap(timm.create_model(name, pretrained=True))
    if colon:
        classifier.name = name
    return classifier


def _load_torchvision(name: str) -> Classifier:
    architecture, _, tag = name.partition(".")
    available = torchvision.models.get_model_weights(architecture)
    require(
        not tag or tag in available.__members__,
        f"torchvision's {architecture} has the weights {', '.join(available.__members__)}.",
    )
    weights = available[tag or "DEFAULT"]
    network = torchvision.models.get_model(architecture, weights=weights, progress=False)
    preset = weights.transforms()
    resolved = f"torchvision:{architecture}.{weights.name}"
    return Classifier(network, preset.mean, preset.std, 2 * preset.crop_size, resolved)
