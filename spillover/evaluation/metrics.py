"""Per-image records, and the success rates computed from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

NO_CLASS = -1
"""The label of an unlabelled image, and the target of an untargeted attack."""

Input = Literal["adversarial", "perturbation", "unclipped"]
"""What the victim is shown. The last two are Dual-Flow's Table 7, and are outside the budget."""


class Records(NamedTuple):
    """What happened to each image. A goal is a target class, or just leaving the label."""

    image: Tensor  # (images,) place in the data set
    pixels: Tensor  # (images,) a hash of the clean image
    label: Tensor  # (images,)
    target: Tensor  # (images, goals)
    linf: Tensor  # (images, goals, inputs)
    psnr: Tensor  # (images, goals)
    ssim: Tensor  # (images, goals)
    clean_prediction: Tensor  # (images, victims)
    prediction: Tensor  # (images, goals, inputs, victims)

    @property
    def success(self) -> Tensor:
        """Shaped like `prediction`."""
        target, label = self.target[:, :, None, None], self.label[:, None, None, None]
        return torch.where(target == NO_CLASS, self.prediction != label, self.prediction == target)


class RecordKeeper(Metric):
    """Gathers records from every process, and keeps each image once though shards are padded."""

    def __init__(self) -> None:
        super().__init__()
        for field in Records._fields:
            self.add_state(field, [], dist_reduce_fx="cat")

    def update(self, records: Records) -> None:
        for field, values in records._asdict().items():
            getattr(self, field).append(values)

    def compute(self) -> Records:
        columns = Records(*(dim_zero_cat(getattr(self, field)).cpu() for field in Records._fields))
        image, order = columns.image.sort(stable=True)
        first = image.diff(prepend=torch.tensor([-1])) > 0
        return Records(*(column[order[first]] for column in columns))

    def collect(self) -> Records:
        """`compute` without torchmetrics' squeezing of one-element tensors; then start afresh."""
        with self.sync_context():
            records = RecordKeeper.compute(self)
        self.reset()
        return records


@dataclass(frozen=True)
class Victim:
    name: str
    weights: str
    white_box: bool
    defense: str | None = None


@dataclass(frozen=True)
class Result:
    """One row of `results.json`. Rates are in percent."""

    victim: str
    weights: str
    defense: str | None
    target: int | None
    input: Input
    white_box: bool
    n: int
    clean_accuracy: float
    asr: float
    asr_ci95: tuple[float, float]
    n_correct: float
    asr_on_correct: float | None
    max_linf: int
    within_budget: bool


def wilson_interval(percent: float, n: int) -> tuple[float, float]:
    """The 95% Wilson score interval, in percent, of a rate seen on n images.

    A mean over targets or victims shares its images, so it too has n trials and no more.
    """
    rate, z2 = percent / 100, NormalDist().inv_cdf(0.975) ** 2
    centre = (rate + z2 / (2 * n)) / (1 + z2 / n)
    half_width = math.sqrt(z2 * (rate * (1 - rate) / n + z2 / (4 * n**2))) / (1 + z2 / n)
    low, high = 100 * (centre - half_width), 100 * (centre + half_width)
    return (low if rate > 0 else 0.0), (high if rate < 1 else 100.0)


def summarise(
    records: Records,
    victims: Sequence[Victim],
    inputs: Sequence[Input],
    targets: Sequence[int],
    epsilon: int,
) -> list[Result]:
    """For each input and victim, a row over all goals and then one for each of `targets`."""
    n, success = len(records.image), records.success
    goals = [(None, slice(None)), *((c, slice(g, g + 1)) for g, c in enumerate(targets))]
    results = []
    for i, shown in enumerate(inputs):
        for v, victim in enumerate(victims):
            correct = records.clean_prediction[:, v] == records.label
            for target, columns in goals:
                hits = success[:, columns, i, v]  # (images, goals)
                # An image that already is of the target class needs no attack.
                eligible = correct[:, None] & (records.target[:, columns] != records.label[:, None])
                on_correct = [
                    _percent(h[e]) for h, e in zip(hits.T, eligible.T, strict=True) if e.any()
                ]
                asr, max_linf = _percent(hits), int(records.linf[:, columns, i].max())
                results.append(
                    Result(
                        victim=victim.name,
                        weights=victim.weights,
                        defense=victim.defense,
                        target=target,
                        input=shown,
                        white_box=victim.white_box,
                        n=n,
                        clean_accuracy=_percent(correct),
                        asr=asr,
                        asr_ci95=wilson_interval(asr, n),
                        n_correct=int(eligible.sum()) / eligible.shape[1],
                        asr_on_correct=fmean(on_correct) if on_correct else None,
                        max_linf=max_linf,
                        within_budget=max_linf <= epsilon,
                    )
                )
    return results


def black_box_mean(results: Sequence[Result]) -> float | None:
    """The adversarial images' mean success over the undefended black-box victims."""
    rates = [
        row.asr
        for row in results
        if (row.target, row.defense, row.input, row.white_box) == (None, None, "adversarial", False)
    ]
    return fmean(rates) if rates else None


def _percent(flags: Tensor) -> float:
    return 100 * int(flags.sum()) / flags.numel()
