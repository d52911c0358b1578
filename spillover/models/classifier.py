"""The one interface to an image classifier."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spillover.errors import InputError, explain_failure, require
from spillover.models.classes import Names, checked_names, index_of, timm_names
from spillover.models.copying import frozen_copy, unwrapped
from spillover.models.outputs import Outputs, as_logits, look_like_probabilities, scores_in
from spillover.models.probes import probe_images, seeded
from spillover.precision import strict_float32

Framing = Callable[[Tensor], Tensor]
"""From images of any size to the network's own."""

_LUMA = (0.299, 0.587, 0.114)  # As Pillow converts to grey.


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear, antialiased and uncropped. Images of that size already are left as they are."""
    if tuple(images.shape[-2:]) == tuple(size):
        return images
    return F.interpolate(images, tuple(size), mode="bilinear", antialias=True)


def unframed(images: Tensor) -> Tensor:
    """For a classifier made of others, each of which resizes from the original."""
    return images


class Convention(NamedTuple):
    """How a network is called, which is found by trying it once."""

    grey: bool
    dtype: torch.dtype | None
    """Set if the network runs only in its own float type."""
    outputs: Outputs = "logits"
    class_count: int = 0


class Classifier(nn.Module):
    """A frozen copy of `network` that takes RGB in [0, 1] and returns float32 logits.

    Args:
        network: Any module from RGB or grey images to class scores. It is copied, never changed.
        mean: The channel means that the network expects to be subtracted.
        std: The channel deviations that it expects to be divided out.
        size: The (height, width) that it expects; None passes any size through.
        name: What results and errors call it.
        classes: The names of its classes, in the order of its outputs.
        framing: How images reach `size`, if not by a plain resize.
    """

    mean: Tensor
    std: Tensor
    luma: Tensor

    def __init__(
        self,
        network: nn.Module,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        size: Sequence[int] | None = None,
        name: str | None = None,
        *,
        classes: Sequence[str] | None = None,
        framing: Framing | None = None,
    ) -> None:
        super().__init__()
        self.network = frozen_copy(unwrapped(network))
        self.size = None if size is None else (size[0], size[1])
        self.name = name or type(self.network).__name__
        self.classes: Names | None = checked_names(classes)
        self.framing = framing
        self._convention: Convention | None = None
        weight = next(self.network.parameters(), torch.empty(0))
        self._own_dtype = weight.dtype
        self.network.float()
        for buffer, values in (("mean", mean), ("std", std), ("luma", _LUMA)):
            require(len(values) in (1, 3), f"{buffer} needs one value or three, not {values}.")
            channels = torch.tensor(values, dtype=torch.float32, device=weight.device).expand(3)
            self.register_buffer(buffer, channels.clone().view(3, 1, 1))
        self.eval()

    @classmethod
    def wrap(cls, network: nn.Module) -> "Classifier":
        """A timm or transformers model gets what it declares; other modules get no
        preprocessing."""
        network = unwrapped(network)
        if isinstance(network, Classifier):
            return network
        if hasattr(network, "name_or_path"):
            from spillover.models.hub import from_transformers

            return from_transformers(network, str(network.name_or_path))
        config = getattr(network, "pretrained_cfg", None)
        if config is None:
            return cls(network)
        name = ".".join(filter(None, (config.get("architecture"), config.get("tag"))))
        size, classes = _timm_size(network), timm_names(network)
        return cls(network, config["mean"], config["std"], size, name, classes=classes)

    def forward(self, images: Tensor) -> Tensor:
        convention = self._convention or self._find_convention(images.shape[-2:])
        return as_logits(self._scores(images, convention), convention.outputs)

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """Always from float32 arithmetic, so that scores ignore a run's precision."""
        with strict_float32(images.device):
            logits = self.forward(images)
        require(logits.isfinite().all(), f"{self.name} returned NaN or infinite logits.")
        return logits

    def predict(self, images: Tensor) -> Tensor:
        return self.logits(images).argmax(1)

    def class_count(self, size: Sequence[int] | None = None) -> int:
        """Found by trying an image: of `size`, if the classifier has no size of its own."""
        return (self._convention or self._find_convention(size or (224, 224))).class_count

    def with_network(
        self, network: nn.Module, name: str | None = None, classes: Sequence[str] | None = None
    ) -> "Classifier":
        """Another network, or other names, behind the same preprocessing."""
        mean, std = self.mean.flatten().tolist(), self.std.flatten().tolist()
        return Classifier(
            network, mean, std, self.size, name or self.name, classes=classes, framing=self.framing
        )

    def members(self) -> list["Classifier"]:
        """An ensemble's classifiers, or just this one."""
        if isinstance(self.network, _MeanLogits):
            return [member for child in self.network.classifiers() for member in child.members()]
        return [self]

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode when a parent module starts training."""
        return super().train(False)

    def _scores(self, images: Tensor, convention: Convention) -> Tensor:
        if self.framing:
            images = self.framing(images)
        elif self.size:
            images = resize(images, self.size)
        if convention.grey:
            grey = (images * self.luma).sum(1, keepdim=True)
            inputs = (grey - self.mean.mean()) / self.std.mean()
        else:
            inputs = (images - self.mean) / self.std
        return scores_in(self.network(inputs.to(convention.dtype or inputs.dtype)), len(images))

    @torch.inference_mode(False)
    @torch.no_grad()
    def _find_convention(self, size: Sequence[int]) -> Convention:
        probes = probe_images(self.size or size, self.device).to(self.mean.dtype)
        with seeded(0, self.device), strict_float32(self.device):
            convention, scores = self._first_that_runs(probes[:1])
            # Far outside the range of pixels, only a softmax or a sigmoid stays within [0, 1].
            extremes = torch.cat([probes, 1e3 * probes, -1e3 * probes])
            squashed = look_like_probabilities(scores) and look_like_probabilities(
                self._scores(extremes, convention).nan_to_num(1 / scores.shape[1])
            )
        outputs: Outputs = "probabilities" if squashed else "logits"
        count = as_logits(scores, outputs).shape[1]
        require(
            self.classes is None or len(self.classes) == count,
            f"{self.name} has {count} classes, but {len(self.classes or ())} names for them.",
        )
        self._convention = convention._replace(outputs=outputs, class_count=count)
        return self._convention

    def _first_that_runs(self, image: Tensor) -> tuple[Convention, Tensor]:
        failures = []
        for dtype in [None] if self._own_dtype == torch.float32 else [None, self._own_dtype]:
            if dtype:
                self.network.to(dtype)
            for convention in (Convention(False, dtype), Convention(True, dtype)):
                try:
                    with explain_failure(
                        "it fails on an image of {} × {}".format(*image.shape[2:])
                    ):
                        return convention, self._scores(image, convention)
                except InputError as failure:
                    failures.append(failure)
        raise InputError(f"{self.name} cannot classify: {failures[0]}.") from failures[0]


def ensemble(members: Sequence[nn.Module]) -> Classifier:
    """The mean of the members' logits. Each keeps its own resize and normalisation."""
    require(members, "An ensemble needs at least one model.")
    classifiers = [Classifier.wrap(member) for member in members]
    return Classifier(
        _MeanLogits(classifiers),
        size=classifiers[0].size,
        name=" + ".join(member.name for member in classifiers),
        classes=next((member.classes for member in classifiers if member.classes), None),
        framing=unframed,
    )


class _MeanLogits(nn.ModuleList):
    """Where members name their classes, they meet in the order of the first that does."""

    def __init__(self, members: list[Classifier]) -> None:
        super().__init__(members)
        counts = {member.name: member.class_count() for member in members if member.size}
        require(
            len(set(counts.values())) <= 1,
            f"An ensemble's models must have the same classes, but their counts are {counts}.",
        )
        names = next((member.classes for member in members if member.classes), ())
        self.orders = [
            None
            if member.classes is None or member.classes == names
            else [index_of(name, member.classes, member.name) for name in names]
            for member in members
        ]

    def classifiers(self) -> list[Classifier]:
        return [member for member in self if isinstance(member, Classifier)]

    def forward(self, images: Tensor) -> Tensor:
        logits = (member(images) for member in self)
        ordered = zip(logits, self.orders, strict=True)
        return torch.stack([one[:, order] if order else one for one, order in ordered]).mean(0)


def _timm_size(network: nn.Module) -> Sequence[int]:
    """A transformer knows the size that it was built for, which may not be its weights' default."""
    if built := getattr(getattr(network, "patch_embed", None), "img_size", None):
        return (built, built) if isinstance(built, int) else built
    config = getattr(network, "pretrained_cfg", {})
    # Some weights were trained below 224 px and are meant to be evaluated at it.
    trained_small = tuple(config.get("test_input_size") or ()) == (3, 224, 224)
    return (224, 224) if trained_small else config["input_size"][1:]
