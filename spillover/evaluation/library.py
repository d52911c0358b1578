"""`evaluate` and `audit`: the benchmark and the audit as calls that write no file."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from spillover.attacks import Attack
from spillover.attacks.loop import Classes
from spillover.attacks.spec import AttackSpec
from spillover.budget import from_levels, whole_levels
from spillover.data.datasets import Batch
from spillover.data.image_set import ImageSet, square
from spillover.data.loaders import as_batch, in_memory, unpack
from spillover.defenses import DefenseSpec
from spillover.errors import require
from spillover.evaluation.assembly import DEFAULT_SURROGATE, Cast
from spillover.evaluation.audit.auditor import ATTACKS, EPSILONS, SURROGATES, Auditor
from spillover.evaluation.audit.findings import Audit, Falls
from spillover.evaluation.report import Report
from spillover.evaluation.shelf import Shelf
from spillover.evaluation.sources import Generated
from spillover.evaluation.task import Targets
from spillover.models.loading import ModelSpec, VictimSpec, label
from spillover.runs.manifest import Origin
from spillover.trained import Network

Images = str | Path | Tensor | np.ndarray | Dataset[Any] | Iterable[object] | None
"""A folder or label file; RGB in [0, 1]; a data set or loader of those with labels; or the
sample."""
Method = Attack | Network | str | Mapping[str, Any] | Callable[[Tensor, Tensor], Tensor]


def evaluate(
    attack: Method,
    victims: VictimSpec | Sequence[VictimSpec],
    images: Images = None,
    labels: Classes | None = None,
    *,
    surrogate: ModelSpec | None = None,
    epsilon: float | None = None,
    targets: Targets = None,
    defenses: Sequence[DefenseSpec] = (),
    classes: Sequence[str] | None = None,
    size: int | None = None,
    limit: int | None = None,
    batch_size: int = 8,
    device: torch.device | str | None = None,
    allow_chance: bool = False,
) -> Report:
    """Attack each image once, and score every victim.

    Args:
        attack: An `Attack`, or its name or mapping; a trained `DualFlow` or `Generator`; or a
            function from images and classes to images, which are then clipped to the budget.
        victims: Names, mappings, modules, or functions from a Pillow image to a label.
        images: A folder or label file, a tensor, or a data set or loader of (images, labels).
        labels: For a tensor of images. Without any, the surrogate's predictions serve.
        surrogate: For an attack that does not bring its own; for a name, ResNet-18 by default.
        epsilon: The budget in 8-bit levels; by default the attack's own, or 16.
        targets: Classes that every image is pushed towards in turn; "all"; or "data".
        defenses: Each is also scored in front of every victim.
        classes: The names of the labels, for a tensor or a loader.
        size: The working size for a folder; by default the surrogate's.
        limit: Use only this many images of a folder.
        batch_size: Images in a batch, except from a loader.
        device: By default a GPU, if there is one.
        allow_chance: Score models that are no better than chance on the clean images.
    """
    where = _device(device)
    if isinstance(attack, Attack):
        require(surrogate is None, "An Attack brings its own surrogate.")
        surrogate = attack.model
    elif isinstance(attack, str | Mapping) and surrogate is None:
        surrogate = DEFAULT_SURROGATE
    listed: list[Any] = list(victims) if isinstance(victims, list | tuple) else [victims]
    require(listed, "There are no victims to score.")
    batches: Iterator[Batch]
    if _is_stream(images) and classes is None:  # It may be too long to hold.
        require(labels is size is limit is None, "labels, size and limit do not apply to a loader.")
        batches = _numbered(_loader(images, batch_size))
        first = next(batches, None)
        require(first, "There are no images.")
        assert first
        cast = Cast.load(
            None, surrogate, listed, Shelf(), (first.clean.shape[2], first.clean.shape[3])
        )
        batches = chain([first], batches)
    else:
        image_set = _image_set(images, labels, classes, size, limit)
        cast = Cast.load(image_set, surrogate, listed, Shelf())
        batches = image_set.batches(cast.task.size, batch_size)
    benchmark = cast.benchmark(
        _source(attack, cast, epsilon, targets, where), defenses, allow_chance=allow_chance
    )
    benchmark.preview(where, cast.surrogate)
    return benchmark.run(batch.to(where) for batch in batches)


def audit(
    model: VictimSpec,
    images: Images = None,
    labels: Classes | None = None,
    *,
    epsilons: Sequence[int] = EPSILONS,
    defenses: Sequence[DefenseSpec] = (),
    surrogates: Sequence[ModelSpec] = SURROGATES,
    attacks: Sequence[str | Mapping[str, Any]] = ATTACKS,
    classes: Sequence[str] | None = None,
    size: int | None = None,
    limit: int | None = None,
    batch_size: int = 8,
    seed: int = 0,
    device: torch.device | str | None = None,
    allow_chance: bool = False,
) -> Audit:
    """The accuracy that `model` keeps under noise, transfer and white-box attacks.

    Args:
        model: Any victim.
        images: As for `evaluate`, as are the arguments that are not described here.
        epsilons: The budgets, in 8-bit levels.
        defenses: The model is also audited behind each.
        surrogates: The public models that the transfer attacks use together.
        attacks: The transfer attacks. An image falls if it falls to any.
    """
    image_set, where = _image_set(images, labels, classes, size, limit), _device(device)
    auditor = Auditor(
        model,
        image_set,
        epsilons=epsilons,
        defenses=defenses,
        surrogates=surrogates,
        attacks=attacks,
        seed=seed,
        allow_chance=allow_chance,
        shelf=Shelf(),
    )
    auditor.prepare(where, bf16=None)
    batches = image_set.batches(auditor.task.size, batch_size)
    return auditor.report(Falls.join([auditor(batch.to(where)) for batch in batches]))


def _source(
    method: Method, cast: Cast, epsilon: float | None, targets: Targets, device: torch.device
) -> Generated:
    goals, identity = cast.task.goals(targets), cast.identity
    described: dict[str, Any] = {"name": type(method).__name__}
    if isinstance(method, str | Mapping):
        assert cast.surrogate
        spec = AttackSpec(method)
        described, method = (
            spec.describe(),
            spec.build(cast.surrogate, epsilon=16 if epsilon is None else epsilon),
        )
    if isinstance(method, Attack):
        levels = whole_levels(float(method.budget.levels) if epsilon is None else epsilon)
        return Generated.by_attack(Origin(described, identity, levels, goals), method)
    if isinstance(method, Network):
        levels = whole_levels(method.recipe.epsilon if epsilon is None else epsilon)
        origin = Origin(
            described, method.trained_on or identity, levels, goals or list(method.recipe.targets)
        )
        network = method.to(device)
        return Generated(origin, lambda clean, _, goals: network.sample(clean, goals.unbind(1)))
    function = method

    @torch.enable_grad()
    def generate(clean: Tensor, labels: Tensor, targets: Tensor) -> Iterator[Tensor]:
        for goal in targets.unbind(1):
            yield function(from_levels(clean), labels if goals is None else goal).detach()

    levels = whole_levels(16 if epsilon is None else epsilon)
    return Generated(
        Origin({"name": label(function)}, identity, levels, goals), generate, lambda: math.nan
    )


def _device(given: torch.device | str | None) -> torch.device:
    return torch.device(given or ("cuda" if torch.cuda.is_available() else "cpu"))


def _is_stream(images: Images) -> bool:
    return not (images is None or isinstance(images, str | Path | Tensor | np.ndarray))


def _loader(images: Any, batch_size: int) -> Iterable[object]:
    return DataLoader(images, batch_size) if isinstance(images, Dataset) else images


def _numbered(loader: Iterable[object]) -> Iterator[Batch]:
    seen = 0
    for item in loader:
        yield (batch := as_batch(item, seen))
        seen += len(batch.image)


def _image_set(
    images: Images,
    labels: Classes | None,
    classes: Sequence[str] | None,
    size: int | None,
    limit: int | None,
) -> ImageSet:
    if images is None or isinstance(images, str | Path):
        require(labels is None and classes is None, "A folder brings its own labels and classes.")
        return ImageSet.open(
            None if images is None else Path(images).expanduser(), limit=limit, size=square(size)
        )
    require(size is None and limit is None, "size and limit apply only to a folder.")
    if not _is_stream(images):
        return in_memory(*unpack((images, labels)), classes)
    require(labels is None, "A loader brings its own labels.")
    parts = [unpack(item) for item in _loader(images, 64)]
    require(parts, "There are no images.")
    given = [part for _, part in parts if part is not None]
    return in_memory(
        torch.cat([part for part, _ in parts]), torch.cat(given) if given else None, classes
    )
