"""Recognising the run folders, journals and tables' weights of format 1."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spillover.data.listing import Listing
from spillover.digests import digest, file_digest
from spillover.evaluation.task import Task
from spillover.models import Classifier
from spillover.models.identity import fingerprint
from spillover.models.loading import Victim

_INCIDENTAL = (
    "surrogate",
    "victims",
    "defenses",
    "weights",
    "inputs",
    "gradient_checkpointing",
    "compile",
)
# Settings that came later, with the values at which they change nothing.
_LATER: dict[str, object] = {
    **{"gradients": None, "view": None, "rules": [], "loss": "cross-entropy"},
    **{"training_epsilon": None, "autoencoder": None},
}
_LATER_INCIDENTAL = ("allow_chance", "check_round_trip")
_LENGTHS = ("max_steps", "max_epochs", "max_time", "limit_train_batches")


def complete_columns(columns: dict[str, Tensor]) -> dict[str, Tensor]:
    """A journal's batch, which did not count its cost."""
    unknown = torch.full(columns["image"].shape, math.nan, dtype=torch.float64)
    added = {"gradients": unknown, "seconds": unknown}
    if "prediction" in columns:
        added["still_listed"] = columns["prediction"] == columns["clean_prediction"][:, None, None]
    return columns | added


@dataclass(frozen=True, kw_only=True)
class Description:
    """A run of today, from which format 1's digests are computed as that release did."""

    command: str
    settings: Mapping[str, Any]
    attack: dict[str, Any] | None
    """An iterative attack's full settings, with its `revision` if that has risen since."""
    listing: Listing
    task: Task
    surrogate: Classifier | None
    victims: Mapping[str, Victim]
    defenses: Mapping[str, object]
    files: Sequence[Path] | None
    batch: int

    def differences(
        self, stored: Mapping[str, str], stored_settings: Mapping[str, Any]
    ) -> list[str]:
        if self.command == "fit":  # It had no signature, and its checkpoint is checked on loading.
            seeds = (one.get("seed_everything", 0) for one in (self.settings, stored_settings))
            return ["seed"] if len(set(seeds)) > 1 else []
        given, testing = self.settings["model"]["init_args"], self.command == "test"
        limit = stored_settings.get("trainer", {}).get(f"limit_{self.command}_batches")
        inputs = list(dict.fromkeys(["adversarial", *given.get("inputs", ())]))
        scoring = {
            "command": [self.command, limit],
            "victims": [[*map(_behaviour, self.victims.values())], list(self.victims)],
            "defenses": [self.defenses, inputs] if testing else None,
            "adversarial files": self.files and _versions(self.files),
        }
        parts = self._generation() | {name: digest(part) for name, part in scoring.items()}
        if self.surrogate:
            parts["surrogate"] = digest(_behaviour(self.surrogate))
        return [part for part in parts if stored.get(part) != parts[part]]

    def table_key(self) -> str:
        return digest([_behaviour(self.surrogate), self._generation()])

    def _generation(self) -> dict[str, str]:
        settings, listing = self.settings, self.listing
        given = settings["model"]["init_args"]
        model = {
            name: value
            for name, value in given.items()
            if name not in _INCIDENTAL + _LATER_INCIDENTAL
            and (name not in _LATER or value != _LATER[name])
        }
        weights = [Path(path) for path in (given.get("weights"), settings["ckpt_path"]) if path]
        parts = {
            "model settings": [
                settings["model"]["class_path"],
                model | ({"attack": self.attack} if self.attack else {}),
            ],
            "seed": settings["seed_everything"],
            "precision": settings["trainer"]["precision"],
            "trained weights": list(map(file_digest, weights)),
            "images": [str(listing.folder.resolve()), listing.names, settings["data"]["size"]],
            "labels": [self.task.numbers(listing.labels), self.task.numbers(listing.targets)],
        }
        if self.command == "fit":
            lengths = [settings["trainer"][limit] for limit in _LENGTHS]
            parts["schedule"] = [self.batch, settings["data"]["val_limit"], lengths]
        else:
            parts["image files"] = _versions(listing.paths)
        return {name: digest(part) for name, part in parts.items()}


def _behaviour(model: Victim | None) -> str | None:
    if not isinstance(model, Classifier):
        return None
    members = model.members()
    preprocessing = [[m.size, m.mean.tolist(), m.std.tolist()] for m in members]
    return digest(["+".join(fingerprint(m.network) for m in members), preprocessing])


def _versions(paths: Iterable[Path]) -> list[tuple[int, int]]:
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, paths)]
