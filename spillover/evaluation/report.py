"""A benchmark's outcome, from which every file and table is written."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from spillover.data.decoding import Size
from spillover.data.image_set import ImageSet
from spillover.evaluation.rates import Result, Seat, black_box_mean, own_vocabulary
from spillover.evaluation.records import Input, Records, mean_cost
from spillover.evaluation.task import Task
from spillover.models.identity import Identity
from spillover.runs.manifest import Origin


@dataclass(frozen=True)
class Data:
    """Which images a result is about."""

    root: str | None
    layout: str
    split: str | None
    sample: bool
    labels: Literal["data", "surrogate", "victim"]
    adversarial: str | None
    n: int
    total: int
    """More than `n` after a trial run."""
    size: Size

    @classmethod
    def of(
        cls,
        images: ImageSet | None,
        size: Size,
        n: int,
        labels: Literal["data", "surrogate", "victim"],
    ) -> "Data":
        layout = images.listing.layout if images else "loader"
        return cls(
            root=str(images.root) if images and images.root else None,
            layout=layout,
            split=images.listing.split if images else None,
            sample=layout == "sample",
            labels=labels,
            adversarial=str(images.files.folder) if images and images.files else None,
            n=n,
            total=len(images) if images else n,
            size=size,
        )

    def notes(self) -> list[str]:
        """What a reader of the results must know about the images."""
        notes = []
        if self.sample:
            notes.append("These images are the built-in sample; pass --data.root for a real test.")
        if self.labels != "data":
            notes.append(
                f"The images have no labels, so the {self.labels}'s clean predictions serve."
            )
        if self.n < self.total:
            notes.append(f"This is a trial, on {self.n} of the {self.total} images.")
        return notes


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """`results` has the rates, and `records` each image's outcome. It prints as a table."""

    results: list[Result]
    records: Records
    origin: Origin
    data: Data
    notes: list[str]
    seats: list[Seat]
    inputs: list[Input]
    identities: dict[str, Identity]
    defenses: dict[str, str]
    """A hash of each."""
    task: Task

    @property
    def black_box_mean(self) -> float | None:
        return black_box_mean(self.results)

    @property
    def max_linf(self) -> int:
        return int(self.records.linf[:, :, 0].max())

    @property
    def psnr(self) -> float | None:
        """None if an image is unchanged."""
        mean = self.records.psnr.mean().item()
        return mean if math.isfinite(mean) else None

    @property
    def ssim(self) -> float:
        return self.records.ssim.mean().item()

    @property
    def gradients(self) -> float | None:
        """Of the surrogate, counted, for each image and target; None if unknown."""
        return mean_cost(self.records.gradients)

    @property
    def attack_seconds(self) -> float | None:
        """For each image and target, without loading or scoring."""
        return mean_cost(self.records.seconds)

    @property
    def success(self) -> Tensor:
        """(images, goals, inputs, seats)."""
        return self.records.success(own_vocabulary(self.records, self.seats))

    def file_name(self, image: int) -> str:
        return self.task.listing.names[image] if self.task.listing else f"image {image}"

    def class_name(self, index: int) -> str:
        return self.task.name(index, self.records.foreign)

    def __repr__(self) -> str:
        from spillover.reports.terminal import results_text

        return results_text(self)

    def _repr_html_(self) -> str:
        from spillover.reports.page import results_fragment

        return results_fragment(self)
