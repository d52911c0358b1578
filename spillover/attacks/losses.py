"""Losses: how far each row's logits are from a class. Targeted attacks descend them."""

from collections.abc import Callable
from typing import Literal

import torch.nn.functional as F
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]
LossName = Literal["cross-entropy", "soft-cross-entropy", "logit", "probability"]


def cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    return F.cross_entropy(logits, classes, reduction="none")


def soft_cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """At temperature 3, so that the likeliest wrong class does not take all the weight."""
    return cross_entropy(logits / 3, classes)


def logit(logits: Tensor, classes: Tensor) -> Tensor:
    return -logits.gather(1, classes[:, None])[:, 0]


def probability(logits: Tensor, classes: Tensor) -> Tensor:
    return logit(logits.softmax(1), classes)


LOSSES: dict[str, Loss] = {
    "cross-entropy": cross_entropy,
    "soft-cross-entropy": soft_cross_entropy,
    "logit": logit,
    "probability": probability,
}
