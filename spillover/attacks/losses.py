"""Losses: how far each row's logits are from a class. Targeted attacks descend them."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]
LossName = Literal[
    "cross-entropy", "soft-cross-entropy", "logit", "probability", "margin", "scaled-cross-entropy"
]

# Past this lead, the other classes' probabilities and their gradients begin to underflow.
_SATURATED = 60.0


def cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    return F.cross_entropy(_unsaturated(logits, classes), classes, reduction="none")


def at_temperature(loss: Loss, temperature: float, logits: Tensor, classes: Tensor) -> Tensor:
    return loss(logits / temperature, classes)


def soft_cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """At temperature 3, so that the likeliest wrong class does not take all the weight."""
    return cross_entropy(logits / 3, classes)


def scaled_cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """S4ST's: in units of the gap between the two largest logits."""
    first, second = logits.detach().topk(2).values.T
    return cross_entropy(logits / (first - second).clamp(min=1e-6)[:, None], classes)


def logit(logits: Tensor, classes: Tensor) -> Tensor:
    return -logits.gather(1, classes[:, None])[:, 0]


def probability(logits: Tensor, classes: Tensor) -> Tensor:
    return logit(_unsaturated(logits, classes).softmax(1), classes)


def margin(logits: Tensor, classes: Tensor) -> Tensor:
    """The best other class's lead, which is positive where the class is not predicted."""
    return logits.scatter(1, classes[:, None], -torch.inf).amax(1) + logit(logits, classes)


def _unsaturated(logits: Tensor, classes: Tensor) -> Tensor:
    """Scale down a row whose class leads so far that it would give no gradient at all."""
    lead = -margin(logits.detach(), classes)[:, None]
    return logits * torch.where(lead > _SATURATED, 10 / lead, 1)


LOSSES: dict[str, Loss] = {
    "cross-entropy": cross_entropy,
    "soft-cross-entropy": soft_cross_entropy,
    "scaled-cross-entropy": scaled_cross_entropy,
    "logit": logit,
    "probability": probability,
    "margin": margin,
}
