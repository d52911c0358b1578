"""What a view is, and ways to combine views."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from spillover.attacks.views.rows import Deal, Gather
from spillover.draws import Draws
from spillover.errors import require


class View(ABC):
    @abstractmethod
    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        """Transform each of the (rows, 3, height, width) images by its own draws."""


@dataclass
class Identity(View):
    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return images


@dataclass
class OneOf(View):
    """One of `views` for each image, all equally likely."""

    views: list[View]

    def __post_init__(self) -> None:
        require(self.views, "OneOf needs at least one view.")

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return apply_chosen(self.views, draws.choice(len(self.views)), images, draws)


@dataclass
class Sometimes(View):
    view: View
    probability: float = 0.5

    def __post_init__(self) -> None:
        require(0 <= self.probability <= 1, f"{self.probability} is not a probability.")

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        chosen = draws.on_host().uniform() < self.probability
        return apply_chosen([Identity(), self.view], chosen.long(), images, draws)


@dataclass
class Chain(View):
    """Each of `views` in turn."""

    views: list[View]

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        for place, view in enumerate(self.views):
            images = view(images, draws.fork(place))
        return images


def apply_chosen(views: list[View], chosen: Tensor, images: Tensor, draws: Draws) -> Tensor:
    """Apply `views[chosen[i]]` to row i, each view in one call. `chosen` is on the host."""
    if (chosen == chosen[0]).all():
        return views[int(chosen[0])](images, draws[:])
    order = chosen.argsort(stable=True)
    used, counts = (found.tolist() for found in chosen.unique(return_counts=True))
    places = draws.to_device(order).split(counts)
    groups = zip(used, Deal.apply(places, images), order.split(counts), strict=True)
    return Gather.apply(places, *(views[i](group, draws[rows]) for i, group, rows in groups))
