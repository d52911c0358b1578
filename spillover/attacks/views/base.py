"""What a view is, and ways to combine views."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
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
    groups = list(_groups(views, chosen, torch.arange(len(images)), draws))
    if len(groups) == 1:
        return groups[0].view(images, groups[0].draws)
    order = draws.to_device(torch.cat([group.rows for group in groups]))
    places = order.split([len(group.rows) for group in groups])
    dealt = zip(groups, Deal.apply(places, images), strict=True)
    return Gather.apply(places, *(group.view(rows, group.draws) for group, rows in dealt))


class _Group(NamedTuple):
    view: View
    rows: Tensor
    draws: Draws


def _groups(views: list[View], chosen: Tensor, rows: Tensor, draws: Draws) -> Iterator[_Group]:
    """Choices within choices are settled here, so that the pixels are moved only once."""
    for option in chosen.unique().tolist():
        view, mine = views[option], chosen == option
        own = draws[mine]
        if isinstance(view, OneOf):
            yield from _groups(view.views, own.choice(len(view.views)), rows[mine], own)
        else:
            yield _Group(view, rows[mine], own)
