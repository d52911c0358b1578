"""Success rates, from per-image records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist, fmean

import torch
from torch import Tensor

from spillover.evaluation.records import Input, Records
from spillover.evaluation.task import FIRST_FOREIGN


@dataclass(frozen=True, kw_only=True)
class Seat:
    """A victim, undefended or behind one defence."""

    victim: str
    weights: str
    white_box: bool
    defense: str | None = None
    labels_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Result:
    """One row of `results.json`. Rates are in percent."""

    victim: str
    weights: str
    defense: str | None
    target: int | None
    input: Input
    white_box: bool
    n: int
    clean_accuracy: float | None
    """None for a service that answers in a vocabulary of its own."""
    asr: float
    asr_ci95: tuple[float, float]
    n_correct: float
    asr_on_correct: float | None
    max_linf: int
    within_budget: bool
    top_label_changed: float | None = None
    """For a service, as is `left_top_k`."""
    left_top_k: float | None = None

    @property
    def counts_as_black_box(self) -> bool:
        return not (self.white_box or self.defense or self.clean_accuracy is None)


def in_own_vocabulary(seat: Seat, clean_predictions: Tensor) -> bool:
    """Whether most of a service's answers name none of the run's classes."""
    return seat.labels_only and percent(clean_predictions >= FIRST_FOREIGN) > 50


def own_vocabulary(records: Records, seats: Sequence[Seat]) -> Tensor:
    return torch.tensor(list(map(in_own_vocabulary, seats, records.clean_prediction.T)))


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
    seats: Sequence[Seat],
    inputs: Sequence[Input],
    targets: Sequence[int],
    epsilon: int,
) -> list[Result]:
    """For each input and seat, a row over all goals and then one for each of `targets`."""
    foreign = own_vocabulary(records, seats)
    n, success = len(records.image), records.success(foreign)
    goals = [(None, slice(None)), *((c, slice(g, g + 1)) for g, c in enumerate(targets))]
    results = []
    for (i, shown), (v, seat), (target, columns) in product(
        enumerate(inputs), enumerate(seats), goals
    ):
        hits, clean = success[:, columns, i, v], records.clean_prediction[:, v]  # (images, goals)
        correct = (clean == records.label) & ~foreign[v]
        # An image that already is of the target class needs no attack.
        eligible = correct[:, None] & (records.target[:, columns] != records.label[:, None])
        on_correct = [percent(h[e]) for h, e in zip(hits.T, eligible.T, strict=True) if e.any()]
        max_linf = int(records.linf[:, columns, i].max())
        changed = records.prediction[:, columns, i, v] != clean[:, None]
        results.append(
            Result(
                victim=seat.victim,
                weights=seat.weights,
                defense=seat.defense,
                target=target,
                input=shown,
                white_box=seat.white_box,
                n=n,
                clean_accuracy=None if foreign[v] else percent(correct),
                asr=percent(hits),
                asr_ci95=wilson_interval(percent(hits), n),
                n_correct=int(eligible.sum()) / eligible.shape[1],
                asr_on_correct=fmean(on_correct) if on_correct else None,
                max_linf=max_linf,
                within_budget=max_linf <= epsilon,
                top_label_changed=percent(changed) if seat.labels_only else None,
                left_top_k=percent(~records.still_listed[:, columns, i, v])
                if seat.labels_only
                else None,
            )
        )
    return results


def black_box_mean(results: Sequence[Result]) -> float | None:
    """The adversarial images' mean success over the undefended black-box victims."""
    rates = [
        row.asr
        for row in results
        if row.counts_as_black_box and row.target is None and row.input == "adversarial"
    ]
    return fmean(rates) if rates else None


def percent(flags: Tensor) -> float:
    return 100 * int(flags.sum()) / flags.numel()
