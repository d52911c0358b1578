"""What the Lightning classes know of each other. They live apart, and meet only through these."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypedDict, TypeVar, runtime_checkable

from torch import Tensor

from spillover.data.datasets import Batch
from spillover.data.decoding import Size
from spillover.data.image_set import ImageSet
from spillover.data.listing import Listing
from spillover.errors import InputError
from spillover.evaluation.assembly import Cast
from spillover.evaluation.audit.findings import Audit
from spillover.evaluation.benchmark import Benchmark
from spillover.evaluation.records import Attempts, Rows
from spillover.evaluation.report import Report
from spillover.evaluation.shelf import Shelf
from spillover.evaluation.sources import Examples
from spillover.runs.signature import Signature
from spillover.trained import TrainedWeights

Role = TypeVar("Role")


def in_role(thing: object, role: type[Role]) -> Role:
    if not isinstance(thing, role):
        raise InputError(f"{type(thing).__name__} cannot serve as Spillover's {role.__name__}.")
    return thing


class Demand(NamedTuple):
    """What a module would like from the data, where the user has not said."""

    size: Size
    batch_size: int = 8
    exemplar_label: int | None = None
    """Pair each training image with one that has this label in the data."""


class Scored(TypedDict):
    """What `test_step` returns."""

    rows: Rows
    examples: list[Examples]


class Predicted(NamedTuple):
    """What `predict_step` returns."""

    rows: Attempts
    adversarial: Tensor | None
    """uint8 (batch, goals, 3, height, width); None if a callback has already taken them."""


@runtime_checkable
class Supplier(Protocol):
    """The data module."""

    def evaluation(self) -> ImageSet: ...

    def training(self) -> Listing: ...

    def unreadable(self) -> list[str]: ...

    def images_in_a_batch(self) -> int: ...

    def skip(self, images: Collection[int]) -> None: ...


@runtime_checkable
class Consumer(Protocol):
    """Any of the modules."""

    def demand(self) -> Demand: ...

    def use(self, shelf: Shelf) -> None: ...

    def load_models(self, stage: str) -> object: ...

    def signature(self, stage: str) -> Signature: ...

    def continue_from(self, rows: Sequence[Rows]) -> None: ...

    def gathered(self) -> Rows: ...


@runtime_checkable
class Benchmarker(Consumer, Protocol):
    def load_models(self, stage: str) -> Cast: ...

    def benchmark(self) -> Benchmark: ...

    def report(self) -> Report: ...

    def attack_settings(self) -> dict[str, Any] | None: ...


@runtime_checkable
class Auditing(Consumer, Protocol):
    def audit(self) -> Audit: ...


@runtime_checkable
class Trainee(Benchmarker, Protocol):
    def start_from(self, path: str | Path, resuming: bool) -> None: ...

    def trained_weights(self) -> TrainedWeights: ...

    def updates_per_batch(self) -> int: ...

    def planned_updates(self) -> int | None: ...


@runtime_checkable
class ExampleSink(Protocol):
    """A callback that takes each goal's images as they are made, so that none pile up."""

    def on_examples(self, batch: Batch, goal: int, examples: Examples) -> None: ...
