"""Recognising weights whatever their name or location."""

import hashlib
from dataclasses import dataclass
from typing import Self

from torch import nn

from spillover.models.classifier import Classifier


def fingerprint(network: nn.Module) -> str:
    """A hash of the parameters in float16, so that a half-precision release of them matches."""
    # By content, not name: a wrapper or an export renames parameters.
    parts = (
        parameter.detach().half().cpu().numpy().tobytes() for parameter in network.parameters()
    )
    digests = sorted(hashlib.sha256(part).digest() for part in parts)
    return hashlib.sha256(b"".join(digests) or repr(network).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Identity:
    """Which classifier a result or an adapter belongs to."""

    weights: str
    fingerprint: str

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        prints = (fingerprint(member.network) for member in classifier.members())
        return cls(classifier.name, "+".join(prints))

    def shares_weights_with(self, other: Self) -> bool:
        """Whether they are one model, or have one in common as ensembles."""
        return not set(self.fingerprint.split("+")).isdisjoint(other.fingerprint.split("+"))
