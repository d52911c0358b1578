"""What an audit found: the budget at which each image fell, and the accuracy that remains."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from torch import Tensor

from spillover.evaluation.rates import percent, wilson_interval
from spillover.evaluation.records import Rows
from spillover.evaluation.report import Data
from spillover.evaluation.task import Task

Threat = Literal["noise", "transfer", "white_box"]
THREATS: tuple[Threat, ...] = get_args(Threat)

NEVER = 256
"""Above any budget."""


@dataclass(kw_only=True)
class Falls(Rows):
    """A setup is the model alone, or behind one defence."""

    label: Tensor  # (images,)
    clean_prediction: Tensor  # (images, setups)
    budget: Tensor  # (images, setups, threats) the least that broke it; 0 if it is wrong when clean
    mistake: Tensor  # (images, setups, threats) the prediction there


@dataclass(frozen=True)
class Remaining:
    """Accuracy in percent at one budget. An image that fell at a smaller one stays fallen."""

    epsilon: int
    noise: float
    transfer: float
    white_box: float | None
    worst_case: float


@dataclass(frozen=True)
class Setup:
    defense: str | None
    clean_accuracy: float
    budgets: list[Remaining]
    masked_gradients: bool

    @classmethod
    def of(
        cls, defense: str | None, fell_at: Tensor, epsilons: list[int], gradients: bool, flat: bool
    ) -> "Setup":
        """`fell_at` is (images, threats). `flat` says that the gradients were found to be zero."""
        budgets = []
        for epsilon in epsilons:
            standing = fell_at > epsilon
            noise, transfer, white_box = map(percent, standing.T)
            budgets.append(
                Remaining(
                    epsilon,
                    noise,
                    transfer,
                    white_box if gradients else None,
                    percent(standing.all(1)),
                )
            )
        beaten = any(
            b.white_box is not None and b.white_box > min(b.noise, b.transfer) for b in budgets
        )
        return cls(defense, percent(fell_at[:, 0] > 0), budgets, flat or beaten)


@dataclass(frozen=True)
class WeakClass:
    name: str
    n: int
    clean_accuracy: float
    transfer: float
    worst_case: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit:
    """`budgets` has the accuracy that remains, and `sentence` says it plainly. It prints as
    a table."""

    model: str
    setups: list[Setup]
    """The model alone, and then behind each defence."""
    falls: Falls
    surrogates: list[str]
    attacks: list[str]
    data: Data
    notes: list[str]
    task: Task

    @property
    def clean_accuracy(self) -> float:
        return self.setups[0].clean_accuracy

    @property
    def budgets(self) -> list[Remaining]:
        return self.setups[0].budgets

    @property
    def headline(self) -> Remaining:
        """The least budget at which transfer costs a quarter of the accuracy; else the largest."""
        telling = (one for one in self.budgets if one.transfer <= 0.75 * self.clean_accuracy)
        return next(telling, self.budgets[-1])

    @property
    def sentence(self) -> str:
        at, clean = self.headline, self.clean_accuracy
        low, high = wilson_interval(at.transfer, self.data.n)
        change = (
            f"cut its accuracy from {clean:.0f}% to"
            if at.transfer < clean
            else "left its accuracy at"
        )
        return (
            f"Changes of {_levels(at.epsilon)} in 255, made without access to your model, {change} "
            f"{at.transfer:.0f}% (95% interval {low:.0f}% to {high:.0f}%)."
        )

    @property
    def caveat(self) -> str:
        """What follows the sentence, so that low transfer is never read as robustness."""
        at, worst = self.headline, self.headline.worst_case
        if at.white_box is None or self.setups[0].masked_gradients:
            return (
                "Its gradients could not be used, so someone who can query or copy the model is "
                "likely to do more harm. What remains is no proof of robustness."
            )
        first = next((one for one in self.budgets if one.worst_case == worst), at)
        return (
            f"With access to the model, changes of {_levels(first.epsilon)} left {worst:.0f}%. "
            f"Stronger attacks may leave less."
        )

    def class_name(self, index: int) -> str:
        return self.task.name(index, self.falls.foreign)

    def weakest_classes(self) -> list[WeakClass]:
        """At the headline's budget, the weakest first."""
        fell_at, epsilon, classes = self.falls.budget[:, 0], self.headline.epsilon, []
        for label in self.falls.label.unique().tolist():
            own = fell_at[self.falls.label == label]
            kept = (
                own[:, 0] > 0,
                own[:, THREATS.index("transfer")] > epsilon,
                own.amin(1) > epsilon,
            )
            classes.append(WeakClass(self.class_name(label), len(own), *map(percent, kept)))
        return sorted(classes, key=lambda one: (one.transfer, one.worst_case, -one.n))

    def confusions(self) -> list[tuple[str, str, int]]:
        """A true class, the class that transfer turned it into, and how often."""
        threat = THREATS.index("transfer")
        fell_at, mistake = self.falls.budget[:, 0, threat], self.falls.mistake[:, 0, threat]
        broken = (fell_at > 0) & (fell_at < NEVER)
        pairs = Counter(
            zip(self.falls.label[broken].tolist(), mistake[broken].tolist(), strict=True)
        )
        return [(self.class_name(a), self.class_name(b), n) for (a, b), n in pairs.most_common()]

    def __repr__(self) -> str:
        from spillover.reports.terminal import audit_text

        return audit_text(self)

    def _repr_html_(self) -> str:
        from spillover.reports.page import audit_fragment

        return audit_fragment(self)


def shortfalls(setups: list[Setup], required: Mapping[int, float]) -> list[str]:
    """A sentence for each budget at which a setup's worst case is below what is required."""
    return [
        f"At {_levels(one.epsilon)}{f' behind {setup.defense}' if setup.defense else ''}, "
        f"the worst case keeps {one.worst_case:.1f}%, and {required[one.epsilon]:g}% is required."
        for setup in setups
        for one in setup.budgets
        if one.worst_case < required.get(one.epsilon, 0)
    ]


def _levels(epsilon: int) -> str:
    return f"{epsilon} level" + "s" * (epsilon != 1)
