"""Classifiers by name."""

import timm

from spillover.errors import explain_failure, require, suggestion
from spillover.models.classifier import Classifier


def load_classifier(name: str) -> Classifier:
    """Load `architecture.tag` from timm, or timm's `hf-hub:owner/repo` or `local-dir:folder`.

    The result's `name` is the resolved one: `resnet18` becomes `resnet18.a1_in1k`.
    """
    if ":" not in name:
        known = timm.list_pretrained()
        require(
            name in known or name in {model.partition(".")[0] for model in known},
            f"Unknown model {name!r}.{suggestion(name, known)}",
        )
    with explain_failure(f"Cannot load the model {name!r}"):
        classifier = Classifier.wrap(timm.create_model(name, pretrained=True))
    if ":" in name:
        classifier.name = name
    return classifier
