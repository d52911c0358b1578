"""What a run's outcome depends on, as digests by which finished work is recognised."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from datamodules import ImageDataModule
from lightning_modules.benchmark import BenchmarkModule
from spillover.models.fingerprint import Identity

# Names of models, whose weights count instead, and settings that change no image or weight.
_INCIDENTAL = (
    *("surrogate", "victims", "defenses", "weights"),
    *("inputs", "gradient_checkpointing", "compile"),
)
# These count only when set, so that a stored run whose settings lack them is still recognised.
_OPTIONAL = ("autoencoder",)
_TRAINING_LENGTH = ("max_steps", "max_epochs", "max_time", "limit_train_batches")


def generation_parts(
    stage: str,
    settings: dict[str, Any],
    module: BenchmarkModule,
    data: ImageDataModule,
    processes: int,
) -> dict[str, str]:
    """What decides the images, or in `fit` the weights, besides the surrogate. Loads no model."""
    given = settings["model"]["init_args"]
    ignored = [*_INCIDENTAL, *(name for name in _OPTIONAL if given.get(name) is None)]
    model = {name: value for name, value in given.items() if name not in ignored}
    if spec := getattr(module, "spec", None):
        model["attack"] = spec.describe()
    listing = data.list_for(stage)
    weights = [path for path in (given.get("weights"), settings["ckpt_path"]) if path]
    parts = {
        "model settings": [settings["model"]["class_path"], model],
        "seed": settings["seed_everything"],
        "precision": settings["trainer"]["precision"],
        "trained weights": [
            hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in weights
        ],
        "images": [str(listing.folder.resolve()), listing.names, settings["data"]["size"]],
        "labels": [listing.labels, listing.targets],
    }
    if stage == "fit":
        lengths = [settings["trainer"][limit] for limit in _TRAINING_LENGTH]
        parts["schedule"] = [data.batch_size * processes, data.val_limit, lengths]
    else:
        parts["image files"] = _versions(listing.paths)
    return {name: digest(part) for name, part in parts.items()}


def scoring_parts(stage: str, settings: dict[str, Any], module: BenchmarkModule) -> dict[str, str]:
    """The rest of what decides a run's files, once its models are loaded."""
    files = module.data.files
    parts = {
        "command": [stage, settings["trainer"][f"limit_{stage}_batches"]],
        "surrogate": behaviour(module.surrogate),
        "victims": [
            [*map(behaviour, module.panel.victims)],
            list(module.panel.victim_specs) if stage == "test" else [],
        ],
        "defenses": [module.panel.defense_specs, module.inputs] if stage == "test" else None,
        "adversarial files": files and _versions(path for group in files.paths for path in group),
    }
    return {name: digest(part) for name, part in parts.items()}


def behaviour(classifier: Any) -> str:
    """The same weights score differently under another size or normalisation."""
    preprocessing = [[m.size, m.mean.tolist(), m.std.tolist()] for m in classifier.members()]
    return digest([Identity.of(classifier).fingerprint, preprocessing])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _versions(paths: Iterable[Path]) -> list[tuple[int, int]]:
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, paths)]
