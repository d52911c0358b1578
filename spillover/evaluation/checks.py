"""Refusing to report a figure that a broken model, broken labels or a broken attack would give."""

from collections.abc import Iterable

import torch
from torch import Tensor

from spillover.errors import require
from spillover.evaluation.rates import wilson_interval
from spillover.models.loading import Victim
from spillover.models.service import Service

PREVIEWED = 64
"""How many clean images are classified before any attack starts."""
_ASKED_TWICE = 8
_LOW_ACCURACY = 20  # percent


def require_better_than_chance(
    name: str, predictions: Tensor, labels: Tensor, classes: int
) -> None:
    """Chance is what the model's answers would score if they were dealt to the images at random."""
    accuracy = (predictions == labels).double().mean().item()
    present, counts = labels.unique(return_counts=True)
    dealt = sum(
        int((predictions == c).sum()) * int(n) for c, n in zip(present, counts, strict=True)
    )
    chance = max(1 / max(classes, 2), dealt / len(labels) ** 2 if len(present) > 1 else 0)
    near_chance = accuracy < min(chance + (1 - chance) / 5, max(3 * chance, 0.05))
    # A few unlucky images are no evidence.
    surely_poor = wilson_interval(100 * accuracy, len(labels))[1] < 100 * (1 + chance) / 2
    require(
        not (near_chance and surely_poor),
        f"{name} is right on {accuracy:.0%} of {len(labels)} clean images, where chance gives "
        f"{chance:.1%}, so an attack's success would say nothing. "
        f"{_likely_cause(predictions, labels)} "
        f"To score it all the same, set allow_chance to true.",
    )


def low_accuracy_notes(predictions: dict[str, Tensor], labels: Tensor) -> list[str]:
    poor = {
        name: own
        for name, own in predictions.items()
        if 100 * (own == labels).double().mean() < _LOW_ACCURACY
    }
    if not poor:
        return []
    return [
        f"Clean accuracy is under {_LOW_ACCURACY}% for {', '.join(poor)}, so success says little. "
        f"{_likely_cause(next(iter(poor.values())), labels)}"
    ]


def _likely_cause(predictions: Tensor, labels: Tensor) -> str:
    if any(((labels - predictions) == offset).double().mean() > 0.5 for offset in (1, -1)):
        return "The labels look off by one: classes are numbered from 0."
    return "Check the model's size, mean, std and weights, and the order of its `classes`."


def require_steady_services(victims: Iterable[Victim], levels: Tensor) -> None:
    """A service cannot be seeded, so its changes of mind would count as the attack's successes."""
    for service in (victim for victim in victims if isinstance(victim, Service)):
        few = levels[:_ASKED_TWICE]
        pairs = zip(service.answers(few), service.answers(few, again=True), strict=True)
        require(
            all(first[0] == second[0] for first, second in pairs),
            f"{service.name} gives random answers: asked twice about one image, "
            "it named two labels.",
        )


def require_some_change(linf: Tensor, epsilon: int) -> None:
    require(
        epsilon == 0 or torch.any(linf > 0),
        "Every adversarial image is unchanged from its clean one, so nothing was attacked.",
    )
