"""The user's own classifier: an architecture with weights, an exported program, or a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import timm
import torch
from timm.models._hub import download_cached_file
from torch import Tensor, nn

from spillover.errors import first_few, look_up, require
from spillover.models.classifier import Classifier


@dataclass
class OwnModel:
    """Give exactly one of `architecture`, `program` and `class_path`.

    Args:
        architecture: A timm architecture, which supplies the preprocessing unless it is given.
        program: A `.pt2` file from `torch.export.save`. Like a class, it is trusted as code.
        class_path: A class or function that returns a module.
        init_args: Arguments for the class or the architecture.
        weights: A file or URL of a state dictionary: safetensors, or a PyTorch checkpoint.
        size: The input's side, or its height and width.
        mean: The channel means to subtract.
        std: The channel deviations to divide out.
        name: What the results call the model.
        source: Where to get the weights, for the error when they are missing.
    """

    architecture: str | None = None
    program: str | None = None
    class_path: str | None = None
    init_args: dict[str, Any] = field(default_factory=dict)
    weights: str | None = None
    size: int | Sequence[int] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    name: str | None = None
    source: str | None = None


def load_own(spec: Mapping[str, Any]) -> Classifier:
    for key in spec:
        look_up(key, {known.name: known for known in fields(OwnModel)}, "model setting")
    own = OwnModel(**spec)
    kinds = [kind for kind in (own.architecture, own.program, own.class_path) if kind]
    require(len(kinds) == 1, "A model needs exactly one of architecture, program and class_path.")
    require(own.weights or not own.architecture, f"{own.architecture} needs a weights file.")
    state = read_state_dict(own.weights, own.source) if own.weights else None
    size = (own.size, own.size) if isinstance(own.size, int) else own.size

    network: nn.Module
    if own.architecture:
        network = _build_architecture(own.architecture, own.init_args, state or {})
    elif own.program:
        require(Path(own.program).is_file(), f"There is no exported program at {own.program}.")
        network = _Exported(torch.export.load(own.program))
        size = size or network.size
    else:
        network = resolve_name(kinds[0])(**own.init_args)
    if state is not None:
        load_weights(network, state, str(own.weights))

    declared, source = Classifier.wrap(network), own.weights or kinds[0]
    require(size or declared.size, f"The model {kinds[0]} needs its input `size`.")
    return Classifier(
        network,
        own.mean or declared.mean.flatten().tolist(),
        own.std or declared.std.flatten().tolist(),
        size or declared.size,
        f"{own.name} ({source})" if own.name else source,
    )


def read_state_dict(location: str, source: str | None = None) -> dict[str, Tensor]:
    """Unwraps `state_dict` and DataParallel's prefix, and never runs the file's code."""
    if location.startswith(("http://", "https://")):
        location = download_cached_file(location)
    hint = f" Download it from {source}." if source else ""
    path = Path(location).expanduser()
    require(path.is_file(), f"There are no weights at {location}.{hint}")
    return timm.models.load_state_dict(str(path), use_ema=False, weights_only=True)


def load_weights(network: nn.Module, state: dict[str, Tensor], location: str) -> None:
    shapes = {name: value.shape for name, value in network.state_dict().items()}
    misfits = [
        name
        for name in sorted(shapes.keys() | state.keys())
        if shapes.get(name) != getattr(state.get(name), "shape", None)
        and not name.endswith("num_batches_tracked")  # Absent from old checkpoints, and unused.
    ]
    require(not misfits, f"{location} does not fit the network at {first_few(misfits, 3)}.")
    network.load_state_dict(state, strict=False)


def _build_architecture(
    name: str, arguments: dict[str, Any], state: dict[str, Tensor]
) -> nn.Module:
    """With as many classes as the weights' last layer has."""
    config = timm.models.get_pretrained_cfg(name)
    head = state.get(f"{getattr(config, 'classifier', None)}.weight")
    classes: dict[str, Any] = {} if head is None else {"num_classes": len(head)}
    return timm.create_model(name, **classes | arguments)


class _Exported(nn.Module):
    """Runs a program at any batch size, even if it was exported for just one."""

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        super().__init__()
        (name,) = program.graph_signature.user_inputs
        shape = next(node for node in program.graph.nodes if node.name == name).meta["val"].shape
        self.batch = shape[0] if isinstance(shape[0], int) else None
        self.size = tuple(shape[2:]) if all(isinstance(side, int) for side in shape[2:]) else None
        # Such a program would score an image by its batch, and cannot be switched over.
        require(
            not any(_is_training(node) for node in program.graph.nodes),
            "The program was exported in training mode. Call eval(), and export it again.",
        )
        self.program = program.module()

    def train(self, mode: bool = True) -> Self:
        return self  # The mode is part of the program.

    def forward(self, images: Tensor) -> Tensor:
        if self.batch is None:
            return self.program(images)
        padded = torch.cat([images, images.new_zeros(-len(images) % self.batch, *images.shape[1:])])
        return torch.cat([self.program(part) for part in padded.split(self.batch)])[: len(images)]


def _is_training(node: torch.fx.Node) -> bool:
    """Whether this is dropout or BatchNorm with its training flag set."""
    if not any(kind in str(node.target) for kind in ("dropout", "aten.batch_norm")):
        return False
    names = [argument.name for argument in node.target._schema.arguments]  # type: ignore[union-attr]
    given = dict(zip(names, node.args, strict=False))
    return bool(given.get("train") or given.get("training"))
