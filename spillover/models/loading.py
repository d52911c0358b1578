"""Classifiers and services, by name or by specification."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import timm
import torchvision
from PIL.Image import Image
from torch import nn

from spillover.errors import InputError, explain_failure, require, suggestion
from spillover.files import read_json
from spillover.models.classes import Names, imagenet_names, imagenet_synsets
from spillover.models.classifier import Classifier, ensemble
from spillover.models.endpoint import require_no_secret
from spillover.models.hub import load_transformers, load_zero_shot
from spillover.models.own import load_own, read_names
from spillover.models.papers import PAPER_MODELS
from spillover.models.service import Service, ServiceSettings

ModelSpec = str | Path | Mapping[str, Any] | nn.Module | Sequence["ModelSpec"]
VictimSpec = ModelSpec | Service | Callable[[Image], object]
Victim = Classifier | Service

_FILE_SUFFIXES = (
    *(".onnx", ".pt2", ".pt", ".pth", ".ts", ".jit", ".torchscript", ".ckpt"),
    *(".safetensors", ".bin", ".tar"),
)
_NAMING_KEYS = (
    "name",
    "weights",
    "program",
    "model",
    "class_path",
    "architecture",
    "function",
    "url",
)


def load_classifier(spec: ModelSpec, classes: Sequence[str] | None = None) -> Classifier:
    """Load a classifier, or from a list an ensemble. `spec` is one of:

    - a name from the papers, such as `RN-101`;
    - timm's `architecture.tag`, `hf-hub:owner/repo` or `local-dir:folder`;
    - `torchvision:architecture.WEIGHTS`, or `transformers:owner/repo`;
    - `clip:MODEL/WEIGHTS`, zero-shot on `classes`, or else on ImageNet's;
    - the path of an ONNX, `torch.export` or TorchScript file, or of a timm or transformers folder;
    - `{model: any of those, classes: …, name: …}`;
    - a mapping that describes your own model (`spillover.models.own.OwnModel`), or a module.

    The result's `name` is the resolved one: `resnet18` becomes `resnet18.a1_in1k`.
    """
    model = load_victim(spec, classes)
    if isinstance(model, Service):
        raise InputError(f"{model.name} gives only labels, so it can be a victim and nothing else.")
    return model


def load_victim(spec: VictimSpec, classes: Sequence[str] | None = None) -> Victim:
    """Anything that `load_classifier` takes; `{url: …}` or `{function: …}`; or a function."""
    if isinstance(spec, Service):
        return spec
    if isinstance(spec, nn.Module):
        return Classifier.wrap(spec)
    if callable(spec):
        return Service(spec, ServiceSettings())
    if not isinstance(spec, str | Path | Mapping):
        return ensemble([load_classifier(member, classes) for member in spec])
    with explain_failure(f"Cannot load the model {label(spec)!r}"):
        resolved = spec if isinstance(spec, Mapping) else PAPER_MODELS.get(str(spec), str(spec))
        if isinstance(resolved, str):
            return _load_named(resolved, classes)
        if "url" in resolved or "function" in resolved:
            return Service.load(resolved)
        return _load_renamed(resolved, classes) if "model" in resolved else load_own(resolved)


def label(spec: Any) -> str:
    """What the user calls a model."""
    address = spec.get("url") if isinstance(spec, Mapping) else spec
    if isinstance(address, str) and address.startswith("http"):
        require_no_secret(address)
    if isinstance(spec, Mapping):
        return str(next((spec[key] for key in _NAMING_KEYS if spec.get(key)), "unnamed"))
    if isinstance(spec, str | Path):
        return str(spec)
    if isinstance(spec, Classifier | Service):
        return spec.name
    if isinstance(spec, nn.Module):
        return getattr(spec, "pretrained_cfg", {}).get("architecture") or type(spec).__name__
    if callable(spec):
        return getattr(spec, "__name__", type(spec).__name__)
    return " + ".join(map(label, spec))


def runs_no_code(name: str) -> bool:
    """Whether loading a model of this name reads only weights and settings."""
    return name.startswith(("hf-hub:", "local-dir:", "torchvision:", "transformers:")) or (
        name in timm.list_pretrained()
    )


def _load_renamed(spec: Mapping[str, Any], classes: Sequence[str] | None) -> Classifier:
    unknown = sorted(spec.keys() - {"model", "classes", "name"})
    require(not unknown, f"Beside `model`, only classes and name can be given, not {unknown}.")
    names = read_names(spec.get("classes"))
    model = load_classifier(spec["model"], names or classes)
    name = f"{spec['name']} ({model.name})" if spec.get("name") else model.name
    return model.with_network(model.network, name, names or model.classes)


def _load_named(name: str, classes: Sequence[str] | None) -> Victim:
    source, colon, location = name.partition(":")
    path = Path(name).expanduser()
    if source in ("http", "https"):
        return Service.load({"url": name})
    if source == "torchvision":
        return _load_torchvision(location)
    if source == "transformers":
        return load_transformers(location)
    if source == "clip":
        return load_zero_shot(location, _zero_shot_classes(classes))
    known = [] if colon else timm.list_pretrained()
    if name in known or name in {model.partition(".")[0] for model in known}:
        return Classifier.wrap(timm.create_model(name, pretrained=True))
    if path.is_file() or (not colon and name.lower().endswith(_FILE_SUFFIXES)):
        return load_own({"program": name})
    if config := path.is_dir() and read_json(path / "config.json"):
        return (
            load_transformers(name) if "model_type" in config else _load_timm(f"local-dir:{path}")
        )
    require(colon, f"Unknown model {name!r}.{suggestion(name, [*PAPER_MODELS, *known])}")
    return _load_timm(name)


def _zero_shot_classes(classes: Sequence[str] | None) -> Names:
    if not classes or all(name in imagenet_synsets() for name in classes):
        return imagenet_names()
    return tuple(classes)


def _load_timm(location: str) -> Classifier:
    classifier = Classifier.wrap(timm.create_model(location, pretrained=True))
    classifier.name = location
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
