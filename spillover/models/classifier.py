"""The one interface to an image classifier."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spillover.errors import explain_failure, require
from spillover.models.folding import fold_batch_norm
from spillover.models.norms import keep_precision_in_norms
from spillover.models.stem import rearrange_stem
from spillover.precision import strict_float32


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear, antialiased and uncropped. Images of that size already are left as they are."""
    if tuple(images.shape[-2:]) == tuple(size):
        return images
    return F.interpolate(images, tuple(size), mode="bilinear", antialias=True)


class Classifier(nn.Module):
    """A frozen copy of `network` that takes RGB in [0, 1] and returns float32 logits.

    Args:
        network: Any module from images to logits. It is copied, never changed.
        mean: The channel means that the network expects to be subtracted.
        std: The channel deviations that it expects to be divided out.
        size: The (height, width) that it expects; None passes any size through.
        name: What results and errors call it.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        mean: Sequence[float] = (0.0, 0.0, 0.0),
        std: Sequence[float] = (1.0, 1.0, 1.0),
        size: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.size = size
        self._class_count: int | None = None
        self.name = name or type(network).__name__
        device = next(network.parameters(), torch.empty(0)).device
        self.register_buffer("mean", torch.tensor(mean, device=device).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, device=device).view(-1, 1, 1))
        self.eval()

    @classmethod
    def wrap(cls, network: nn.Module) -> "Classifier":
        """A timm model gets the preprocessing that it declares; other modules get none."""
        if isinstance(network, Classifier):
            return network
        config = getattr(network, "pretrained_cfg", None)
        if config is None:
            return cls(network)
        # Some weights were trained below 224 px and are meant to be evaluated at it.
        trained_small = tuple(config.get("test_input_size") or ()) == (3, 224, 224)
        size = (224, 224) if trained_small else config["input_size"][1:]
        name = ".".join(filter(None, (config.get("architecture"), config.get("tag"))))
        return cls(network, config["mean"], config["std"], size, name)

    def forward(self, images: Tensor) -> Tensor:
        # An ensemble's size is only a suggestion: each member resizes from the original.
        if self.size is not None and not isinstance(self.network, _MeanLogits):
            images = resize(images, self.size)
        return self.network((images - self.mean) / self.std).float()

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """Class indices, always from float32 arithmetic, so that scores ignore run precision."""
        with strict_float32(images.device):
            logits = self.forward(images)
        require(logits.isfinite().all(), f"{self.name} returned NaN or infinite logits.")
        return logits.argmax(1)

    @torch.no_grad()
    def class_count(self, size: Sequence[int] | None = None) -> int:
        """Found by trying one image: of `size`, if the classifier has no size of its own."""
        if self._class_count is None:
            with explain_failure(f"{self.name} cannot classify an RGB image"):
                logits = self.forward(self.mean.new_zeros(1, 3, *(self.size or size or ())))
                _, self._class_count = logits.shape
        return self._class_count

    def members(self) -> list["Classifier"]:
        """An ensemble's classifiers, or just this one."""
        if isinstance(self.network, _MeanLogits):
            children: list[Any] = list(self.network)
            return [member for child in children for member in child.members()]
        return [self]

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode when a parent module starts training."""
        return super().train(False)

    def for_gradients(self) -> "Classifier":
        """A copy that computes the same function, arranged for fast input gradients."""
        tuned = copy.deepcopy(self)
        for member in tuned.members():
            fold_batch_norm(member.network)
        for module in tuned.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)
        rearrange_stem(tuned)
        keep_precision_in_norms(tuned)
        return tuned.requires_grad_(False).eval()


def ensemble(members: Sequence[Classifier]) -> Classifier:
    """The mean of the members' logits. Each keeps its own resize and normalisation."""
    require(members, "An ensemble needs at least one model.")
    require_same_classes(members)
    name = " + ".join(member.name for member in members)
    return Classifier(_MeanLogits(members), size=members[0].size, name=name)


def require_same_classes(models: Sequence[Classifier]) -> int:
    counts = {model.name: model.class_count((224, 224)) for model in models}
    require(
        len(set(counts.values())) == 1,
        f"The models must have the same classes, but their counts are {counts}.",
    )
    return max(counts.values())


class _MeanLogits(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([member(images) for member in self]).mean(0)
