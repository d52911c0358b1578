"""Classifiers by name."""

import timm
import torchvision

from spillover.errors import explain_failure, require, suggestion
from spillover.models.classifier import Classifier


def load_classifier(name: str) -> Classifier:
    """Load pretrained weights by one of these names:

    - timm's `architecture.tag`, `hf-hub:owner/repo` or `local-dir:folder`;
    - `torchvision:architecture.WEIGHTS`.

    The result's `name` is the resolved one: `resnet18` becomes `resnet18.a1_in1k`.
    """
    source, _, location = name.rpartition(":")
    if not source:
        known = timm.list_pretrained()
        require(
            name in known or name in {model.partition(".")[0] for model in known},
            f"Unknown model {name!r}.{suggestion(name, known)}",
        )
    with explain_failure(f"Cannot load the model {name!r}"):
        if source == "torchvision":
            return _load_torchvision(location)
        classifier = Classifier.wrap(timm.create_model(name, pretrained=True))
    if source:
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
    network.num_classes = len(weights.meta["categories"])
    preset = weights.transforms()
    resolved = f"torchvision:{architecture}.{weights.name}"
    return Classifier(network, preset.mean, preset.std, 2 * preset.crop_size, resolved)
