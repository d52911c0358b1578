"""The one interface to an image classifier."""

import copy
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spillover.errors import require
from spillover.models.folding import fold_batch_norm
from spillover.precision import autocast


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
        if self.size is not None:
            images = resize(images, self.size)
        return self.network((images - self.mean) / self.std).float()

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """Class indices, always from float32 arithmetic, so that scores ignore run precision."""
        with autocast(images.device, bf16=False):
            logits = self(images)
        require(logits.isfinite().all(), f"{self.name} returned NaN or infinite logits.")
        return logits.argmax(1)

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode when a parent module starts training."""
        return super().train(False)

    def for_gradients(self) -> "Classifier":
        """A copy that computes the same function, arranged for fast input gradients."""
        tuned = copy.deepcopy(self)
        fold_batch_norm(tuned.network)
        for module in tuned.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)
        return tuned.requires_grad_(False).eval()
