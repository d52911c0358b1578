"""The victims, each undefended and behind every defence."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from spillover.budget import from_levels
from spillover.defenses import load_defense
from spillover.errors import require
from spillover.evaluation.metrics import Victim
from spillover.models import load_classifier
from spillover.models.fingerprint import Identity
from spillover.models.loading import ModelSpec, label
from spillover.precision import strict_float32

Predictions = dict[int, list[int]]
"""A class for each row of a panel, by the hash of an image's pixels."""


class Panel(nn.Module):
    """Empty until `load`, so that a mistake elsewhere costs no download."""

    def __init__(self, victims: Sequence[ModelSpec], defenses: Sequence[ModelSpec]) -> None:
        super().__init__()
        self.victim_specs, self.defense_specs = _by_label(victims), _by_label(defenses)
        self.victims: Any = nn.ModuleList()
        self.defenses = nn.ModuleList()
        self.rows: list[Victim] = []
        self.clean_predictions: Predictions | None = None
        """Set where several runs score the same images on the same panel."""

    def load(self, surrogate: Identity) -> None:
        self.defenses = nn.ModuleList(map(load_defense, self.defense_specs.values()))
        victims = {name: load_classifier(spec) for name, spec in self.victim_specs.items()}
        self.victims = nn.ModuleList(victims.values())
        white_box = {
            name: Identity.of(v).shares_weights_with(surrogate) for name, v in victims.items()
        }
        self.rows = [
            Victim(name, victim.name, white_box[name], defense)
            for defense in (None, *self.defense_specs)
            for name, victim in victims.items()
        ]

    def classify(self, levels: Tensor) -> Tensor:
        """(batch, rows). Each defence runs once for all the victims."""
        images = from_levels(levels)
        with strict_float32(levels.device):
            versions = [images, *(defense(images) for defense in self.defenses)]
        return torch.stack([v.predict(version) for version in versions for v in self.victims], 1)

    def classify_clean(self, levels: Tensor, pixels: list[int]) -> Tensor:
        known = {} if self.clean_predictions is None else self.clean_predictions
        if not all(key in known for key in pixels):
            known.update(zip(pixels, self.classify(levels).tolist(), strict=True))
        return torch.tensor([known[key] for key in pixels], device=levels.device)


def _by_label(specs: Sequence[ModelSpec]) -> dict[str, ModelSpec]:
    labels = [label(spec) for spec in specs]
    require(len(set(labels)) == len(labels), f"A name is listed twice in {labels}.")
    return dict(zip(labels, specs, strict=True))
