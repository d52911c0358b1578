"""Trained weights with what is needed to use them, as safetensors or inside a checkpoint."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zipfile import is_zipfile

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from spillover.errors import explain_failure, first_few, require
from spillover.files import replacing
from spillover.flow.recipe import Recipe
from spillover.models.fingerprint import Identity

if TYPE_CHECKING:
    from spillover.flow.backbone import Backbone

FORMAT = 1
HEADER_KEY = "spillover"


@dataclass
class Adapter:
    weights: dict[str, Tensor]
    recipe: Recipe
    backbone_fingerprint: str
    surrogate: Identity

    @classmethod
    def of(cls, backbone: "Backbone", recipe: Recipe, surrogate: Identity) -> Self:
        trained = backbone.trained_parameters().items()
        weights = {name: parameter.detach().cpu().contiguous() for name, parameter in trained}
        return cls(weights, recipe, backbone.fingerprint, surrogate)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a `.safetensors` adapter or a checkpoint. Neither can run code."""
        path = Path(path)
        require(path.is_file(), f"There is no checkpoint or adapter at {path}.")
        with explain_failure(f"{path} is not a readable Dual-Flow checkpoint or adapter"):
            if path.suffix == ".safetensors":
                with safe_open(path, "pt") as file:
                    header = (file.metadata() or {}).get(HEADER_KEY)
                    weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            else:
                require(is_zipfile(path), f"{path} is not a PyTorch checkpoint, or is cut short.")
                checkpoint = torch.load(path, map_location="cpu", weights_only=True)
                header, weights = checkpoint.get(HEADER_KEY), checkpoint.get("state_dict")
            return cls.from_parts(header, weights, str(path))

    @classmethod
    def from_parts(cls, header: str | None, weights: dict[str, Tensor], source: str) -> Self:
        require(header, f"{source} was not written by Spillover's Dual-Flow training.")
        fields: dict[str, Any] = json.loads(str(header))
        require(
            fields["format"] == FORMAT,
            f"{source} has format {fields['format']}, and this release reads format {FORMAT}. "
            f"Upgrade Spillover.",
        )
        targets = {int(index): name for index, name in fields["recipe"]["targets"].items()}
        recipe = Recipe(**fields["recipe"] | {"targets": targets})
        return cls(weights, recipe, fields["backbone_fingerprint"], Identity(**fields["surrogate"]))

    @property
    def header(self) -> str:
        return json.dumps(
            {
                "format": FORMAT,
                "recipe": asdict(self.recipe),
                "backbone_fingerprint": self.backbone_fingerprint,
                "surrogate": asdict(self.surrogate),
            }
        )

    def write(self, path: Path) -> None:
        """Export safetensors that diffusers' `load_lora_weights` also reads."""
        with replacing(path) as scratch:
            scratch.write_bytes(save(self.weights, {"format": "pt", HEADER_KEY: self.header}))

    def load_into(self, backbone: "Backbone") -> None:
        require(
            self.backbone_fingerprint == backbone.fingerprint,
            f"The adapter was trained on another base model, {self.recipe.backbone!r} "
            f"(fingerprint {self.backbone_fingerprint}; this one's is {backbone.fingerprint}).",
        )
        parameters = backbone.trained_parameters()
        shapes = {(name, value.shape) for name, value in parameters.items()}
        misfits = shapes ^ {(name, value.shape) for name, value in self.weights.items()}
        require(
            not misfits,
            f"The adapter, of rank {self.recipe.rank}, does not fit the flow at "
            f"{first_few(sorted({name for name, _ in misfits}), 1)}.",
        )
        with torch.no_grad():
            for name, parameter in parameters.items():
                parameter.copy_(self.weights[name])
