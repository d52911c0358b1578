"""Trained weights with what is needed to use them, as safetensors or inside a checkpoint."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol, Self
from zipfile import is_zipfile

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from spillover.errors import explain_failure, first_few, require
from spillover.files import replacing
from spillover.models.fingerprint import Identity

FORMAT = 1
HEADER_KEY = "spillover"


class Trainable(Protocol):
    fingerprint: str
    """Of the frozen base model."""

    def trained_parameters(self) -> Mapping[str, Tensor]: ...


@dataclass
class TrainedWeights:
    weights: dict[str, Tensor]
    recipe: Any
    """A dataclass with `kind`, `file_name` and `targets`: Dual-Flow's or a generator's."""
    base_fingerprint: str
    surrogate: Identity

    @classmethod
    def of(cls, network: Trainable, recipe: Any, surrogate: Identity) -> Self:
        trained = network.trained_parameters().items()
        weights = {name: value.detach().cpu().contiguous() for name, value in trained}
        return cls(weights, recipe, network.fingerprint, surrogate)

    @classmethod
    def read(cls, path: str | Path, recipe_type: Any) -> Self:
        """Read a `.safetensors` file or a checkpoint. Neither can run code."""
        path = Path(path)
        require(path.is_file(), f"There is no checkpoint or weights file at {path}.")
        with explain_failure(f"{path} is not a readable checkpoint or weights file"):
            if path.suffix == ".safetensors":
                with safe_open(path, "pt") as file:
                    header = (file.metadata() or {}).get(HEADER_KEY)
                    weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            else:
                require(is_zipfile(path), f"{path} is not a PyTorch checkpoint, or is cut short.")
                checkpoint = torch.load(path, map_location="cpu", weights_only=True)
                header, weights = checkpoint.get(HEADER_KEY), checkpoint.get("state_dict")
            return cls.from_parts(header, weights, recipe_type, str(path))

    @classmethod
    def from_parts(
        cls, header: str | None, weights: dict[str, Tensor], recipe_type: Any, source: str
    ) -> Self:
        require(header, f"{source} was not written by Spillover's training.")
        fields: dict[str, Any] = json.loads(str(header))
        require(
            fields["format"] == FORMAT,
            f"{source} has format {fields['format']}, and this release reads format {FORMAT}. "
            f"Upgrade Spillover.",
        )
        require(
            fields["kind"] == recipe_type.kind,
            f"{source} holds {fields['kind']} weights, not {recipe_type.kind} weights.",
        )
        targets = {int(index): name for index, name in fields["recipe"]["targets"].items()}
        recipe = recipe_type(**fields["recipe"] | {"targets": targets})
        return cls(weights, recipe, fields["base_fingerprint"], Identity(**fields["surrogate"]))

    @property
    def header(self) -> str:
        return json.dumps(
            {
                "format": FORMAT,
                "kind": self.recipe.kind,
                "recipe": asdict(self.recipe),
                "base_fingerprint": self.base_fingerprint,
                "surrogate": asdict(self.surrogate),
            }
        )

    def write(self, path: Path) -> None:
        """Export safetensors. diffusers' `load_lora_weights` reads Dual-Flow's as they are."""
        with replacing(path) as scratch:
            scratch.write_bytes(save(self.weights, {"format": "pt", HEADER_KEY: self.header}))

    def load_into(self, network: Trainable) -> None:
        require(
            self.base_fingerprint == network.fingerprint,
            f"The weights were trained on another base model, "
            f"{getattr(self.recipe, 'backbone', None)!r} "
            f"(fingerprint {self.base_fingerprint}; this one's is {network.fingerprint}).",
        )
        parameters = network.trained_parameters()
        shapes = {(name, value.shape) for name, value in parameters.items()}
        misfits = shapes ^ {(name, value.shape) for name, value in self.weights.items()}
        require(
            not misfits,
            f"The weights, of another rank or size, do not fit the network at "
            f"{first_few(sorted({name for name, _ in misfits}), 1)}.",
        )
        with torch.no_grad():
            for name, parameter in parameters.items():
                parameter.copy_(self.weights[name])
