"""Whether stored weights fit the settings of the run that would start from them."""

from dataclasses import dataclass
from typing import Any

from spillover.errors import first_few, require
from spillover.models.classes import is_placeholder, plain_name
from spillover.models.identity import Identity
from spillover.trained import BaseRecipe, TrainedWeights

PAPER_TARGETS = (150, 426, 843, 715, 952, 507, 590, 62)


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """Which of a recipe's settings must be those of the weights."""

    always: tuple[str, ...]
    unless_fine_tuning: tuple[str, ...]
    only_on_resuming: tuple[str, ...]
    """In `test` and `predict` these may differ, with a note."""


@dataclass(frozen=True)
class Start:
    trained: TrainedWeights[Any]
    source: str
    resuming: bool

    def require_fit(self, recipe: BaseRecipe, fitting: Fitting, training: bool) -> None:
        fixed = fitting.always
        fixed += fitting.unless_fine_tuning if self.resuming or not training else ()
        fixed += fitting.only_on_resuming if self.resuming else ()
        for setting in fixed:
            trained, asked = getattr(self.trained.recipe, setting), getattr(recipe, setting)
            require(
                trained == asked,
                f"{self.source} was trained with {setting} {trained}, not {asked}. "
                f"Pass its run's config.yaml as --config.",
            )

    def require_same_training(self, targets: list[int], surrogate: Identity) -> None:
        trained = self.trained
        require(
            list(trained.recipe.targets) == targets
            and trained.surrogate.computes_the_same(surrogate),
            f"{self.source} was trained on {trained.surrogate.weights} for the targets "
            f"{first_few(list(trained.recipe.targets), 8)}, and resumes only with those.",
        )

    def check_sampling(self, recipe: BaseRecipe, fitting: Fitting) -> list[str]:
        """Refuses other targets, and returns a note for each setting that differs."""
        known = self.trained.recipe.targets
        unknown = [target for target in recipe.targets if target not in known]
        require(
            not unknown,
            f"{self.source} was trained for the targets {first_few(list(known), 8)}, "
            f"not {first_few(unknown, 8)}. Pass those as --model.targets.",
        )
        for target, name in recipe.targets.items():
            require(
                plain_name(name) == plain_name(known[target])
                or any(map(is_placeholder, (name, known[target]))),
                f"{self.source} was trained with class {target} as {known[target]!r}, and here "
                f"that is {name!r}. Pass the surrogate that it was trained on.",
            )
        pairs = (
            (s, getattr(self.trained.recipe, s), getattr(recipe, s))
            for s in fitting.only_on_resuming
        )
        return [
            f"Trained with {s} {then:g}; sampled with {now:g}."
            for s, then, now in pairs
            if then != now
        ]
