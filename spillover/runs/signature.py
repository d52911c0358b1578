"""All that a run's outcome depends on, by which its work is recognised."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from spillover.models.identity import Identity

FORMAT = 2


@dataclass(frozen=True)
class Signature:
    digests: dict[str, str]
    models: dict[str, list[Identity]]
    """Compared within rounding, which no digest can be."""

    def differences(self, other: Self) -> list[str]:
        differing = [part for part in self.digests if self.digests[part] != other.digests.get(part)]
        for part, ours in self.models.items():
            theirs = other.models.get(part, [])
            if len(ours) != len(theirs) or not all(map(Identity.is_unchanged, ours, theirs)):
                differing.append(part)
        return differing

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        models = {
            part: list(map(Identity.from_json, one)) for part, one in fields["models"].items()
        }
        return cls(fields["digests"], models)
