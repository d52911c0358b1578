"""Models saved with their computation: `torch.export`, TorchScript and ONNX."""

import ast
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from zipfile import ZipFile, is_zipfile

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from spillover.digests import file_digest
from spillover.errors import InputError, require
from spillover.models.outputs import scores_in


class Program(nn.Module, ABC):
    """Runs at any batch size, even if it was saved for just one."""

    def __init__(self, path: Path, shape: Sequence[object] = (None,) * 4) -> None:
        """`shape` is the input's (batch, channels, height, width), with integers where fixed."""
        super().__init__()
        require(len(shape) == 4, f"{path} must take one batch of images, not a shape of {shape}.")
        batch, _, height, width = (side if isinstance(side, int) else None for side in shape)
        self.batch, self.size = batch, (height, width) if height and width else None
        self.classes: list[str] | None = None
        self.file_digest = file_digest(path)

    @abstractmethod
    def run(self, images: Tensor) -> object: ...

    def train(self, mode: bool = True) -> Self:
        return self  # The mode is part of the program.

    def forward(self, images: Tensor) -> Tensor:
        batch = self.batch or len(images)
        padded = torch.cat([images, images.new_zeros(-len(images) % batch, *images.shape[1:])])
        parts = [scores_in(self.run(part), batch) for part in padded.split(batch)]
        return torch.cat(parts)[: len(images)]


def load_program(location: str) -> Program:
    path = Path(location).expanduser()
    require(path.is_file(), f"There is no model file at {location}.")
    if path.suffix.lower() == ".onnx":
        return _Onnx(path)
    if is_zipfile(path):
        with ZipFile(path) as archive:
            names = [Path(name).name for name in archive.namelist()]
        if "constants.pkl" in names:
            return _Scripted(path)
        if path.suffix.lower() == ".pt2" or "archive_format" in names:
            return _Exported(path)
    raise InputError(
        f"{location} is not an ONNX, torch.export or TorchScript file. For weights alone, say what "
        f"they fit: {{architecture: NAME, weights: {location}}}, or a class_path."
    )


class _Scripted(Program):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with warnings.catch_warnings(action="ignore"):  # That TorchScript is deprecated.
            self.script = torch.jit.load(path, map_location="cpu").eval()

    def run(self, images: Tensor) -> object:
        return self.script(images)


class _Exported(Program):
    def __init__(self, path: Path) -> None:
        exported = torch.export.load(path)
        (name,) = exported.graph_signature.user_inputs
        example = next(node for node in exported.graph.nodes if node.name == name).meta["val"]
        super().__init__(path, example.shape)
        # Such a program would score an image by its batch, and cannot be switched over.
        require(
            not any(_is_training(node) for node in exported.graph.nodes),
            "The program was exported in training mode. Call eval(), and export it again.",
        )
        self.path, self.compiled_for = path, torch.device("cpu")
        self.program = move_to_device_pass(exported, "cpu").module()

    def run(self, images: Tensor) -> object:
        if (
            images.device != self.compiled_for
        ):  # Its graph names the device, so `.to` is not enough.
            with torch.inference_mode(False):
                moved = move_to_device_pass(torch.export.load(self.path), images.device)
                self.program = moved.module().requires_grad_(False)
            self.compiled_for = images.device
        return self.program(images)


def _is_training(node: torch.fx.Node) -> bool:
    """Whether this is dropout or BatchNorm with its training flag set."""
    if not any(kind in str(node.target) for kind in ("dropout", "batch_norm")):
        return False
    given = node.normalized_arguments(nn.Module(), normalize_to_only_use_kwargs=True)
    return bool(given and (given.kwargs.get("train") or given.kwargs.get("training")))


class _Onnx(Program):
    """A victim only: onnxruntime gives no gradients."""

    def __init__(self, path: Path) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError("ONNX files need onnxruntime: pip install onnxruntime") from error
        providers = [
            p for p in onnxruntime.get_available_providers() if p.startswith(("CU", "CPU"))
        ]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(path, options, providers)
        require(len(session.get_inputs()) == 1, f"{path} must take the images and nothing else.")
        (given,) = session.get_inputs()
        channels_last = given.shape[-1] in (1, 3) and given.shape[1] not in (1, 3)
        shape = (
            [given.shape[0], given.shape[-1], *given.shape[1:-1]] if channels_last else given.shape
        )
        super().__init__(path, shape)
        self.session, self.input_name, self.channels_last = session, given.name, channels_last
        self.input_type = given.type.removeprefix("tensor(").removesuffix(")")
        self.half_precision = self.input_type == "float16"
        self.classes = _listed_names(session.get_modelmeta().custom_metadata_map)
        # Large models keep their weights in a file beside the graph.
        self.file_digest += "".join(map(file_digest, path.parent.glob(f"{path.name}[._]data")))

    def run(self, images: Tensor) -> object:
        inputs = images.movedim(1, 3) if self.channels_last else images
        if self.input_type == "uint8":
            inputs = (255 * inputs).round().clamp(0, 255)
        array = inputs.detach().to("cpu", getattr(torch, self.input_type)).contiguous().numpy()
        outputs = self.session.run(None, {self.input_name: array})
        return [torch.as_tensor(output, device=images.device) for output in outputs]


def _listed_names(metadata: dict[str, str]) -> list[str] | None:
    """Exporters write a list, or a mapping from indices, as a literal."""
    text = metadata.get("classes") or metadata.get("names") or metadata.get("labels")
    if not text or text[0] not in "[{":
        return None
    listed: Any = ast.literal_eval(text)
    return [listed[key] for key in sorted(listed, key=int)] if isinstance(listed, dict) else listed
