"""Sources of adversarial images: an attack, a trained network, or a folder of files."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor

from spillover.attacks import Attack
from spillover.budget import Budget, from_levels, to_levels
from spillover.data.adversarial import AdversarialFiles
from spillover.data.datasets import Batch
from spillover.errors import require
from spillover.evaluation.records import Input
from spillover.runs.manifest import Origin


class Examples(NamedTuple):
    """A batch, attacked towards one goal. Each is uint8, of shape (batch, 3, height, width)."""

    clean: Tensor
    adversarial: Tensor
    unclipped: Tensor
    epsilon: int
    gradients: float = math.nan
    """For each image, as is `seconds`."""
    seconds: float = math.nan

    def show(self, kind: Input) -> Tensor:
        """A perturbation is stretched from [-ε, ε] to [0, 1]."""
        if kind != "perturbation":
            return self.adversarial if kind == "adversarial" else self.unclipped
        change = self.adversarial.float() - self.clean.float()
        return to_levels(0.5 + change / (2 * max(self.epsilon, 1)))


class Source(Protocol):
    origin: Origin

    def __call__(self, batch: Batch, labels: Tensor, targets: Tensor) -> Iterator[Examples]:
        """For each column of the (batch, goals) `targets` in turn, so that none pile up."""


Generate = Callable[[Tensor, Tensor, Tensor], Iterator[Tensor]]
"""From uint8 images, labels and targets to float images for each goal, which may exceed ε."""


@dataclass
class Generated:
    """Whatever is generated is rounded and clipped here, before it is scored or saved."""

    origin: Origin
    generate: Generate
    gradients_taken: Callable[[], float] = lambda: 0

    @classmethod
    def by_attack(
        cls, origin: Origin, attack: Attack, most_gradients: int | None = None
    ) -> "Generated":
        def generate(clean: Tensor, labels: Tensor, targets: Tensor) -> Iterator[Tensor]:
            for goal in targets.unbind(1):
                towards = None if origin.targets is None else goal
                before = attack.gradients_taken
                images = attack(from_levels(clean), labels, targets=towards, epsilon=origin.epsilon)
                taken = (attack.gradients_taken - before) / len(clean)
                require(
                    taken <= (most_gradients or math.inf),
                    f"The attack took {taken:g} gradients an image, over its budget of "
                    f"{most_gradients}. Its estimator's `terms` must count them all.",
                )
                yield images

        return cls(origin, generate, lambda: attack.gradients_taken)

    def __call__(self, batch: Batch, labels: Tensor, targets: Tensor) -> Iterator[Examples]:
        clean, epsilon = batch.clean, self.origin.epsilon
        started, taken = time.perf_counter(), self.gradients_taken()
        for unclipped in self.generate(clean, labels, targets):
            adversarial = Budget(epsilon).enforce(unclipped, clean)  # It waits for the device.
            yield Examples(
                clean,
                adversarial,
                to_levels(unclipped),
                epsilon,
                gradients=(self.gradients_taken() - taken) / len(clean),
                seconds=(time.perf_counter() - started) / len(clean),
            )
            started, taken = time.perf_counter(), self.gradients_taken()


@dataclass
class Saved:
    """Files are scored as they are."""

    origin: Origin
    files: AdversarialFiles

    def __call__(self, batch: Batch, labels: Tensor, targets: Tensor) -> Iterator[Examples]:
        manifest = self.files.manifest
        costs = (manifest.gradients, manifest.seconds) if manifest else (None, None)
        gradients, seconds = (math.nan if cost is None else cost for cost in costs)
        for read in self.files.read(batch.image.tolist()):
            read = read.to(batch.clean.device)
            yield Examples(batch.clean, read, read, self.origin.epsilon, gradients, seconds)
