"""Attacks on the model itself, and random noise as their control."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from spillover.attacks.estimators import Estimator, Views
from spillover.attacks.loop import MOST_STEPS, Attack
from spillover.attacks.losses import logit, margin
from spillover.attacks.objective import Objective
from spillover.attacks.updates import Progress, RandomStart, Update, UpdateName
from spillover.budget import from_levels, to_levels
from spillover.draws import Draws
from spillover.errors import require, require_count

# Logits; the attack's copy of a model rounds a little differently from the one that is scored.
_SAFE_LEAD = 1e-3


class Noise(Attack):
    """Every value moves by the whole budget, up or down at random. No gradient is taken."""

    def __init__(self, model: nn.Module, *, steps: int = 1, **loop: Any) -> None:
        super().__init__(model, _RandomSigns(), steps=steps, **loop)


class _RandomSigns(Estimator):
    @property
    def terms(self) -> int:
        return 0

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        return torch.where(objective.draws.fork(0).uniform(*x.shape[1:]) < 0.5, -1.0, 1.0)


class PGD(Attack):
    """Projected gradient descent (Madry et al., 2018), by default in steps of 2.5 ε / K."""

    def __init__(
        self,
        model: nn.Module,
        *,
        steps: int = 40,
        decay: float = 0.0,
        update: UpdateName | Update = "random-start",
        **loop: Any,
    ) -> None:
        super().__init__(model, Views(), steps=steps, decay=decay, update=update, **loop)

    def default_step_size(self, epsilon: float | Tensor) -> float | Tensor:
        return 2.5 * epsilon / self.steps


class APGD(Attack):
    """Auto-PGD (Croce and Hein, 2020), on the loss and then on the margin to each rival class.

    An image stops at its first success, so this shows that a model falls and transfers poorly.

    Args:
        model: The model itself.
        steps: K, for the first run.
        rivals: How many of the likeliest wrong classes get a run of their own.
        rival_steps: K, for each of those.
        patience: A run is given up once, even with this many times its gain so far divided by its
            steps so far, it would fall short. 0 never gives up.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        steps: int = 100,
        rivals: int = 9,
        rival_steps: int = 30,
        patience: float = 6.0,
        **loop: Any,
    ) -> None:
        require_count("rivals", rivals, 1000, least=0)
        require_count("rival_steps", rival_steps, MOST_STEPS)
        require(patience >= 0, f"patience must be 0 or more, not {patience}.")
        require(
            loop.pop("update", "mim") == "mim" and loop.get("decay", 1) == 1,
            "APGD has its own update and momentum, so it takes neither update nor decay.",
        )
        self.rivals, self.rival_steps = rivals, rival_steps
        super().__init__(model, _Judged(), steps=steps, update=_AutoStep(patience), **loop)

    @property
    def cost(self) -> int:
        return (self.steps + self.rivals * self.rival_steps) * len(self.surrogate.members())

    def default_step_size(self, epsilon: float | Tensor) -> float | Tensor:
        return 2 * epsilon

    def perturb(self, objective: Objective, draws: Draws) -> Tensor:
        with torch.no_grad():
            logits = objective.logits(objective.clean)
        wrong = logits.scatter(1, objective.classes[:, None], -torch.inf)
        count = 0 if objective.targeted else min(self.rivals, logits.shape[1] - 1)
        x, standing = objective.clean.clone(), (_lead(logits, objective) <= _SAFE_LEAD).cpu()
        for run, rival in enumerate([None, *wrong.topk(count).indices.T]):
            if not standing.any():
                break
            memory = {} if rival is None else {"rival": rival}
            whole = replace(objective, draws=objective.draws.fork(run), memory=memory)
            whole.memory["first distance"] = _distance(logits, whole)
            part = whole[standing]
            found = self.ascend(part, draws[standing], self.rival_steps if run else self.steps)
            with torch.no_grad():
                fell = (_lead(part.logits(_on_levels(found)), part) > _SAFE_LEAD).cpu()
            # One that never falls keeps the first run's point.
            x[standing] = (
                found if run == 0 else found.where(fell.to(x.device).view(-1, 1, 1, 1), x[standing])
            )
            standing = standing.masked_scatter(standing, ~fell)
        return x


def _on_levels(x: Tensor) -> Tensor:
    return from_levels(to_levels(x))


def _lead(logits: Tensor, objective: Objective) -> Tensor:
    """Positive where the attack has succeeded."""
    return margin(logits, objective.classes) * (-1 if objective.targeted else 1)


def _distance(logits: Tensor, objective: Objective) -> Tensor:
    """What this run has yet to gain: on its rival class, if it has one."""
    if (rival := objective.memory.get("rival")) is None:
        return -_lead(logits, objective)
    return logit(logits, rival) - logit(logits, objective.classes)


class _Judged(Estimator):
    """The gradient at the 8-bit image that would be returned, and how that image fares."""

    @property
    def terms(self) -> int:
        return 1

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        x = _on_levels(x).requires_grad_()
        logits = objective.logits(x)
        distance = _distance(logits, objective)
        value = -distance if "rival" in objective.memory else objective.value(logits)
        objective.memory |= {
            "value": value.detach(),
            "distance": distance.detach(),
            "lead": _lead(logits.detach(), objective),
        }
        (gradient,) = torch.autograd.grad(value.sum(), x)
        require(gradient.isfinite().all(), f"{objective.surrogate.name} returned NaN gradients.")
        return gradient


@dataclass
class _AutoStep(RandomStart):
    """APGD's Algorithm 1: the step halves, and the run returns to its best point, when it
    stalls."""

    patience: float

    def settled(self, objective: Objective, progress: Progress) -> Tensor:
        memory = objective.memory
        memory["nearest"] = memory["distance"].minimum(memory.get("nearest", memory["distance"]))
        fallen = memory["lead"] > _SAFE_LEAD
        if not (self.patience and progress.step >= 2):
            return fallen
        gained = memory["first distance"] - memory["nearest"]
        return fallen | (memory["nearest"] > self.patience * gained / progress.step)

    def move(self, x: Tensor, gradient: Tensor, objective: Objective, progress: Progress) -> Tensor:
        memory, value = objective.memory, objective.memory["value"].view(-1, 1, 1, 1)
        if progress.step == 0:
            memory |= dict.fromkeys(("best", "last value", "best at check"), value)
            memory |= {"last x": x, "best x": x, "best gradient": gradient}
            memory |= {"rises": torch.zeros_like(value), "halved": torch.ones_like(value).bool()}
        better = value > memory["best"]
        for name, now in (("best", value), ("best x", x), ("best gradient", gradient)):
            memory[name] = now.where(better, memory[name])
        memory["rises"] = memory["rises"] + (value > memory["last value"])
        memory["last value"] = value

        if span := _checkpoints(progress.steps).get(progress.step):
            oscillating = memory["rises"] < 0.75 * span  # Condition 1.
            stuck = ~memory["halved"] & (memory["best"] <= memory["best at check"])  # Condition 2.
            halve = oscillating | stuck
            memory["stride"] = memory["stride"] / (1 + halve)
            x, gradient = (
                memory["best x"].where(halve, x),
                memory["best gradient"].where(halve, gradient),
            )
            memory |= {
                "halved": halve,
                "best at check": memory["best"],
                "rises": 0 * memory["rises"],
            }

        z = objective.clip(x + memory["stride"] * gradient.sign())
        alpha, previous = 0.75 if progress.step else 1.0, memory["last x"]
        memory["last x"] = x
        return x + alpha * (z - x) + (1 - alpha) * (x - previous)


@cache
def _checkpoints(steps: int) -> dict[int, int]:
    """The steps at which the step size is reviewed, each with the steps since the last review."""
    spans, step, share = {}, 0, 0.22
    while step < steps:
        span = max(round(share * steps), 1)
        step += span
        spans[step], share = span, max(share - 0.03, 0.06)
    return spans
