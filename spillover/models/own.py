"""The user's own classifier: an architecture with weights, a saved program, or a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

import timm
import torchvision
from torch import nn

from spillover.errors import look_up, require
from spillover.files import read_text
from spillover.models.classifier import Classifier
from spillover.models.programs import load_program
from spillover.models.weights import Checkpoint, State, load_weights, read_checkpoint, weights_for

Settings = TypeVar("Settings")


@dataclass(kw_only=True)
class OwnModel:
    """Give exactly one of `architecture`, `program` and `class_path`.

    Args:
        architecture: timm's, which supplies the preprocessing unless it is given; or
            `torchvision:NAME`.
        program: An ONNX, `torch.export` or TorchScript file. Like a class, it is trusted as code.
        class_path: A class or function that returns a module.
        init_args: Arguments for the class or the architecture.
        weights: A file or URL of a state dictionary: safetensors, or a PyTorch checkpoint.
        prefix: Where the network is in that file, if it holds several.
        size: The input's side, or its height and width.
        mean: The channel means to subtract.
        std: The channel deviations to divide out.
        classes: The names of the outputs in order, or a text file with one on each line.
        name: What the results call the model.
        source: Where to get the weights, for the error when they are missing.
    """

    architecture: str | None = None
    program: str | None = None
    class_path: str | None = None
    init_args: dict[str, Any] = field(default_factory=dict)
    weights: str | None = None
    prefix: str | None = None
    size: int | Sequence[int] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    classes: str | Sequence[str] | None = None
    name: str | None = None
    source: str | None = None


def from_mapping(kind: type[Settings], spec: Mapping[str, Any]) -> Settings:
    known = {one.name: one for one in fields(kind)}  # type: ignore[arg-type]
    for key in spec:
        look_up(key, known, "model setting")
    return kind(**spec)


def read_names(classes: str | Sequence[str] | None) -> Sequence[str] | None:
    if not isinstance(classes, str):
        return classes
    lines = read_text(Path(classes).expanduser()).split("\n")
    return [line.strip() for line in lines if line.strip()]


def load_own(spec: Mapping[str, Any]) -> Classifier:
    own = from_mapping(OwnModel, spec)
    kinds = [kind for kind in (own.architecture, own.program, own.class_path) if kind]
    require(len(kinds) == 1, "A model needs exactly one of architecture, program and class_path.")
    require(own.weights or not own.architecture, f"{own.architecture} needs a weights file.")
    require(not (own.weights and own.program), "A program holds its own weights.")

    if own.program:
        program = load_program(own.program)
        model = Classifier(program, size=program.size, classes=program.classes)
    else:
        model = Classifier.wrap(_build(own))
    size = (own.size, own.size) if isinstance(own.size, int) else own.size
    require(size or model.size, f"The model {kinds[0]} needs its input `size`.")
    source = own.weights or kinds[0]
    return Classifier(
        model.network,
        mean=_channels(own.mean) or model.mean.flatten().tolist(),
        std=_channels(own.std) or model.std.flatten().tolist(),
        size=size or model.size,
        name=f"{own.name} ({source})" if own.name else source,
        classes=read_names(own.classes) or model.classes,
        framing=None if size else model.framing,
    )


def _channels(values: float | Sequence[float] | None) -> Sequence[float] | None:
    return [values] if isinstance(values, int | float) else values


def _build(own: OwnModel) -> nn.Module:
    checkpoint = read_checkpoint(own.weights, own.source) if own.weights else {}
    if own.architecture:
        return _build_architecture(own, checkpoint)
    network = resolve_name(str(own.class_path))(**own.init_args)
    require(isinstance(network, nn.Module), f"{own.class_path} does not return a torch module.")
    if own.weights:
        state = weights_for(network, checkpoint, own.weights, own.prefix)
        load_weights(network, state, own.weights)
    return network


def _build_architecture(own: OwnModel, checkpoint: Checkpoint) -> nn.Module:
    """With as many classes and input channels as the weights have."""
    name, location = str(own.architecture), str(own.weights)
    network = _create(name, own.init_args)
    state = weights_for(network, checkpoint, location, own.prefix)
    layers = [n for n, m in network.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    state = _with_a_plain_head(state, layers[-1])
    found = {}
    if (head := state.get(f"{layers[-1]}.weight")) is not None:
        found["num_classes"] = len(head)
    if (stem := state.get(f"{layers[0]}.weight")) is not None and stem.shape[1] == 1:
        found["in_chans"] = 1
    network = _create(name, found | own.init_args)
    load_weights(network, state, location)
    return network


def _create(architecture: str, arguments: dict[str, Any]) -> nn.Module:
    library, _, name = architecture.rpartition(":")
    if library != "torchvision":
        return timm.create_model(architecture, **arguments)
    network = torchvision.models.get_model(name, **arguments)
    preset = torchvision.models.get_model_weights(name)["DEFAULT"].transforms()
    size = (3, *2 * preset.crop_size)
    network.pretrained_cfg = {"mean": preset.mean, "std": preset.std, "input_size": size}
    return network


def _with_a_plain_head(state: State, head: str) -> State:
    """Fine-tuning often puts dropout before the last layer, which makes `fc` into `fc.1`."""
    inner = {key.rpartition(".")[0] for key in state if key.startswith(f"{head}.")}
    if len(inner) != 1:
        return state
    layer = f"{inner.pop()}."
    return {
        f"{head}.{key.removeprefix(layer)}" if key.startswith(layer) else key: tensor
        for key, tensor in state.items()
    }
