"""What happened to each image, in forms that processes gather and a journal keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Literal, Self

import torch
from torch import Tensor

from spillover.data.datasets import NO_CLASS

Input = Literal["adversarial", "perturbation", "unclipped"]
"""What the victim is shown. The last two are Dual-Flow's Table 7, and are outside the budget."""


@dataclass(kw_only=True)
class Rows:
    """Tensors on the host with a row for each image, and the text that goes with a few of them."""

    image: Tensor  # (images,) place in the data set
    foreign: dict[int, str] = field(default_factory=dict)
    """The names of predictions that are none of the run's classes."""
    pictures: dict[int, dict[str, str]] = field(default_factory=dict)
    """For the few images that a report shows: PNG data URIs, by what they show."""

    def columns(self) -> dict[str, Tensor]:
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    def select(self, rows: Tensor) -> Self:
        return replace(self, **{name: column[rows] for name, column in self.columns().items()})  # type: ignore[arg-type]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """In the data's order, with each image once though shards are padded."""
        columns = [part.columns() for part in parts]
        joined = cls(
            **{name: torch.cat([one[name] for one in columns]) for name in columns[0]},
            foreign={key: name for part in parts for key, name in part.foreign.items()},
            pictures={key: uris for part in parts for key, uris in part.pictures.items()},
        )
        image, order = joined.image.sort(stable=True)
        return joined.select(order[image.diff(prepend=torch.tensor([-1])) > 0])


@dataclass(kw_only=True)
class Attempts(Rows):
    """What was asked of an attack, and its cost. A goal is a target class, or leaving the label."""

    label: Tensor  # (images,)
    target: Tensor  # (images, goals)
    gradients: Tensor  # (images,) of the surrogate, for each goal; NaN if unknown
    seconds: Tensor  # (images,) of the attack alone, likewise


@dataclass(kw_only=True)
class Records(Attempts):
    pixels: Tensor  # (images,) a hash of the clean image
    linf: Tensor  # (images, goals, inputs)
    psnr: Tensor  # (images, goals)
    ssim: Tensor  # (images, goals)
    clean_prediction: Tensor  # (images, victims)
    prediction: Tensor  # (images, goals, inputs, victims)
    still_listed: Tensor  # like `prediction`: whether the clean one is among the answer's labels

    def success(self, own_vocabulary: Tensor) -> Tensor:
        """Shaped like `prediction`. A victim with its own vocabulary is held to its clean
        answer."""
        truth = self.clean_prediction.where(own_vocabulary, self.label[:, None])[:, None, None]
        target = self.target[:, :, None, None]
        return torch.where(target == NO_CLASS, self.prediction != truth, self.prediction == target)


def mean_cost(costs: Tensor) -> float | None:
    mean = costs.double().nanmean()
    return None if mean.isnan() else mean.item()
