"""Recognising weights whatever their name or location."""

import hashlib
from dataclasses import dataclass
from typing import Self

from torch import nn

from spillover.models.classifier import Classifier


def fingerprint(network: nn.Module) -> str:
    """A hash of the parameters in float16, so that a half-precision release of them matches."""
    digest = hashlib.sha256()
    for _, parameter in sorted(network.named_parameters()):
        digest.update(parameter.detach().half().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Identity:
    """Which classifier a result or an adapter belongs to."""

    weights: str
    fingerprint: str

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        return cls(classifier.name, fingerprint(classifier.network))
