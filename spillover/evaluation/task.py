"""A run's classes. Labels and models meet by name, and by index only where one side has none."""

import hashlib
from collections.abc import Sequence

from torch import Tensor

from spillover.budget import from_levels
from spillover.data.datasets import NO_CLASS, Batch
from spillover.data.decoding import Size
from spillover.data.listing import Listing
from spillover.errors import InputError, first_few, require
from spillover.models import Classifier
from spillover.models.classes import (
    IMAGENET_CLASSES,
    Names,
    checked_names,
    find_classes,
    imagenet_names,
    matches,
    numbered,
)
from spillover.models.loading import Victim
from spillover.runs.manifest import Goals

Targets = Sequence[int | str] | str | None
"""Classes by index, synset or name; "all"; "data" for each image's own; or none."""

FIRST_FOREIGN = 2**32
"""A name that is none of the run's classes is numbered by its hash, from here on."""

_ADVICE = (
    "Give the model's class names, in the order of its outputs, as `classes`. "
    "If no surrogate knows these classes, the audit command builds some."
)


class Task:
    """Numbers the classes as `reference` does, which is the surrogate if there is one.

    Args:
        listing: The data; None for a caller's loader, whose labels are the reference's indices.
        reference: A model, or the names that a stored run had.
        labeller: What labels the images that come without.
        size: The working size.
    """

    def __init__(
        self,
        listing: Listing | None,
        reference: Victim | Names,
        labeller: Classifier | None,
        size: Size,
    ) -> None:
        self.listing, self.labeller, self.size = listing, labeller, size
        self.data_classes = listing.classes if listing else None
        given = [*(listing.labels or []), *(listing.targets or [])] if listing else []
        if isinstance(reference, Classifier):
            self.owner, count = reference.name, reference.class_count(size)
            self.names = self._names_of(reference) or numbered(count)
        else:
            self.owner = "The files' surrogate" if isinstance(reference, tuple) else reference.name
            own = reference if isinstance(reference, tuple) else reference.classes
            self.names = own or self.data_classes or numbered(max(given, default=-1) + 1)
        self._of_data = self._meet_labels(sorted(set(given)))

    def name(self, index: int, foreign: dict[int, str]) -> str:
        return foreign[index] if index >= FIRST_FOREIGN else self.names[index]

    def number(self, name: str) -> int:
        found = matches(name, self.names)
        hashed = int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])
        return found[0] if len(found) == 1 else FIRST_FOREIGN + hashed

    def numbers(self, labels: Sequence[int] | None) -> list[int] | None:
        """The data's labels or targets, as the run numbers them."""
        if labels is None:
            return None
        known = (
            self._of_data
            if self._of_data.keys() >= set(labels)
            else self._meet_labels(sorted(set(labels)))
        )
        return [known[label] for label in labels]

    def goals(self, targets: Targets) -> Goals:
        if targets == "data":
            require(
                self.listing and self.listing.targets,
                "targets is 'data', but the data has no targeted_label or TargetClass column.",
            )
            return "data"
        if targets == "all":
            return list(range(len(self.names)))
        return (
            None
            if targets is None
            else find_classes([targets] if isinstance(targets, str) else targets, self.names)
        )

    def labels(self, batch: Batch) -> Tensor:
        if batch.label[0] != NO_CLASS:
            return self._translated(batch.label)
        if self.labeller is None:
            raise InputError("The images have no labels, and there is no surrogate to give any.")
        return self.labeller.to(batch.clean.device).predict(from_levels(batch.clean))

    def targets(self, batch: Batch, goals: Goals) -> Tensor:
        """(batch, goals)."""
        if goals == "data":
            return self._translated(batch.target)[:, None]
        return batch.label.new_tensor(goals or [NO_CLASS]).expand(len(batch.label), -1)

    def meet(self, victim: Classifier, goals: Goals) -> Names:
        """The victim's classes by the run's names, refusing one that lacks a label or a target."""
        count, names = victim.class_count(self.size), victim.classes
        if names is None and (self.data_classes or count != len(self.names)):
            names = self._names_of(victim)
        if names is None or not checked_names(self.names):
            require(
                count == len(self.names),
                f"The models must have the same classes, but {self.owner} has {len(self.names)} "
                f"and {victim.name} has {count}. {_ADVICE}",
            )
            return self.names
        labelled = self.listing and self.listing.labels
        needed = set(self._of_data.values() if labelled else range(len(self.names)))
        needed |= set(goals) if isinstance(goals, list) else set()
        known = set(range(count) if names == self.names else map(self.number, names))
        missing = [self.names[index] for index in sorted(needed - known)]
        require(
            not missing,
            "The models must have the same classes, "
            f"but {victim.name} lacks {first_few(missing, 10)}. "
            f"Its own are {first_few(names, 10)}. {_ADVICE}",
        )
        return names

    def _names_of(self, model: Classifier) -> Names | None:
        """A model without names has ImageNet's, or else the data's in order, if the count fits."""
        count, data = model.class_count(self.size), self.data_classes
        if model.classes:
            return model.classes
        if count == IMAGENET_CLASSES and not (
            data
            and len(data) == count
            and not all(matches(name, imagenet_names()) for name in data)
        ):
            return imagenet_names()
        return data if data and len(data) == count else None

    def _meet_labels(self, used: list[int]) -> dict[int, int]:
        data = self.data_classes
        if data is None:
            # Folders called 0, 1, 10, 2 … are names to a model that was trained on them.
            if used and all(str(label) in self.names for label in used):
                return {label: self.names.index(str(label)) for label in used}
            if self.listing and used and used[-1] >= len(self.names):
                classes = zip(self.listing.names, self.listing.labels or [], strict=False)
                name, index = next(
                    ((n, c) for n, c in classes if c >= len(self.names)), ("A target", used[-1])
                )
                raise InputError(
                    f"{name} has class {index}, "
                    f"but the models' classes are 0 to {len(self.names) - 1}."
                )
            return {label: label for label in used}
        numbers = {label: self.number(data[label]) for label in used}
        missing = [data[label] for label, number in numbers.items() if number >= FIRST_FOREIGN]
        has = (
            f"its classes are {first_few(self.names, 10)}"
            if checked_names(self.names)
            else f"it has {len(self.names)} classes without names"
        )
        require(
            not missing,
            f"The data's {len(data)} classes are {first_few(data, 10)}. {self.owner} has no "
            f"{first_few(missing, 10)}: {has}. {_ADVICE}",
        )
        return numbers

    def _translated(self, labels: Tensor) -> Tensor:
        if self.listing:
            return labels.new_tensor(self.numbers(labels.tolist()))
        require(
            labels.max() < len(self.names),
            f"An image has class {labels.max()}, "
            f"but the models' classes are 0 to {len(self.names) - 1}.",
        )
        return labels
