"""Trained weights with what is needed to use them, as safetensors or inside a checkpoint."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar
from zipfile import is_zipfile

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from spillover.budget import Budget, checked_levels, from_levels
from spillover.data.loaders import checked_classes
from spillover.digests import digest, tensor_digests
from spillover.draws import Draws
from spillover.errors import explain_failure, first_few, require
from spillover.files import replacing
from spillover.models.classes import find_classes, places_among
from spillover.models.identity import Identity
from spillover.precision import autocast

FORMAT = 1
HEADER_KEY = "spillover"


class Trainable(Protocol):
    fingerprint: str
    """Of the frozen base model."""

    def trained_parameters(self) -> Mapping[str, Tensor]: ...


@dataclass(frozen=True)
class BaseRecipe:
    """The settings that define a network, which travel with its trained weights."""

    kind: ClassVar[str]
    file_name: ClassVar[str]

    targets: dict[int, str]
    epsilon: float = field(default=16, kw_only=True)


AnyRecipe = TypeVar("AnyRecipe", bound=BaseRecipe)


@dataclass
class TrainedWeights(Generic[AnyRecipe]):
    weights: dict[str, Tensor]
    recipe: AnyRecipe
    base_fingerprint: str
    surrogate: Identity
    updates: int | None = None
    """How many optimiser updates the run that wrote them had made. Format 1 may lack it."""

    @classmethod
    def of(
        cls, network: Trainable, recipe: AnyRecipe, surrogate: Identity, updates: int | None = None
    ) -> Self:
        trained = network.trained_parameters().items()
        weights = {
            name: value.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, value in trained
        }
        return cls(weights, recipe, network.fingerprint, surrogate, updates)

    @classmethod
    def read(cls, path: str | Path, recipe_type: type[AnyRecipe]) -> Self:
        """Read a `.safetensors` file or a checkpoint. Neither can run code."""
        path = Path(path)
        require(path.is_file(), f"There is no checkpoint or weights file at {path}.")
        with explain_failure(f"{path} is not a readable checkpoint or weights file"):
            if path.suffix == ".safetensors":
                with safe_open(path, "pt") as file:
                    header = (file.metadata() or {}).get(HEADER_KEY)
                    weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            else:
                checkpoint = read_own_checkpoint(path)
                header, weights = checkpoint.get(HEADER_KEY), checkpoint.get("state_dict", {})
            return cls.from_parts(header, weights, recipe_type, str(path))

    @classmethod
    def from_parts(
        cls,
        header: str | None,
        weights: dict[str, Tensor],
        recipe_type: type[AnyRecipe],
        source: str,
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
        return cls(
            weights,
            recipe,
            fields["base_fingerprint"],
            Identity.from_json(fields["surrogate"]),
            fields.get("updates"),
        )

    @property
    def header(self) -> str:
        return json.dumps(
            {
                "format": FORMAT,
                "kind": self.recipe.kind,
                "recipe": asdict(self.recipe),
                "base_fingerprint": self.base_fingerprint,
                "surrogate": asdict(self.surrogate),
                "updates": self.updates,
            }
        )

    def digest(self) -> str:
        """The same for a checkpoint and the file that was exported from it."""
        tensors = b"".join(tensor_digests(self.weights.values(), torch.float32)).hex()
        return digest([tensors, self.base_fingerprint, list(self.recipe.targets.items())])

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


def read_own_checkpoint(path: Path) -> dict[str, Any]:
    require(is_zipfile(path), f"{path} is not a PyTorch checkpoint, or is cut short.")
    with explain_failure(f"{path} is not a readable checkpoint"):
        try:
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except UnpicklingError as error:  # torch's own message advises running it.
            raise ValueError("it holds more than tensors and settings") from error


class Network(nn.Module, ABC):
    """A trained source of targeted adversarial images: a flow or a generator."""

    def __init__(self, recipe: BaseRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.budget = Budget(recipe.epsilon)
        self.trained_on: Identity | None = None

    @property
    @abstractmethod
    def trainable(self) -> Trainable: ...

    @abstractmethod
    def sample(self, levels: Tensor, target_sets: Sequence[Tensor]) -> Iterator[Tensor]:
        """Unclipped images from uint8 ones, for each set of per-image targets."""

    def forward(self, images: Tensor, targets: Tensor | int | str, **sampling: Any) -> Tensor:
        """Adversarial images in [0, 1], on whole 8-bit levels and within the budget.

        Args:
            images: RGB in [0, 1], of shape (batch, 3, height, width), on the network's device.
            targets: One class for all the images, by index or name; or an index for each.
            sampling: Further arguments of `sample`.
        """
        levels = checked_levels(images)
        if isinstance(targets, str):
            (place,) = find_classes([targets], tuple(self.recipe.targets.values()))
            targets = list(self.recipe.targets)[place]
        with self.fresh_casts():
            (unclipped,) = self.sample(levels, [checked_classes(targets, len(levels))], **sampling)
        return from_levels(self.budget.enforce(unclipped, levels))

    def adopt(self, trained: TrainedWeights[Any]) -> None:
        trained.load_into(self.trainable)
        self.trained_on = trained.surrogate

    def places(self, targets: Tensor) -> Tensor:
        return places_among(targets, self.recipe.targets)

    def draw_targets(self, draws: Draws) -> tuple[Tensor, Tensor]:
        """A target for each image: its place among the recipe's, and its class."""
        places = draws.choice(len(self.recipe.targets))
        return draws.to_device(places), draws.to_device(
            torch.tensor(list(self.recipe.targets))[places]
        )

    def fresh_casts(self) -> torch.autocast:
        """The caller's choice of autocast, without its cache of weights that training has
        outgrown."""
        device = next(self.parameters()).device
        return autocast(device, torch.is_autocast_enabled(device.type))
