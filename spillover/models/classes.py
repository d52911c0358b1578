"""Class names, and finding a class by index, synset or name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import torch
from timm.data import ImageNetInfo
from torch import Tensor

from spillover.errors import InputError, first_few, require, suggestion
from spillover.models.classifier import Classifier

IMAGENET_CLASSES = 1000


@cache
def imagenet_synsets() -> dict[str, int]:
    return {synset: index for index, synset in enumerate(ImageNetInfo().label_names())}


@cache
def imagenet_names() -> tuple[str, ...]:
    """Each class's first synonym, with its definition where two classes share one ("crane")."""
    info = ImageNetInfo()
    described = [info.index_to_description(i, detailed=True) for i in range(IMAGENET_CLASSES)]
    names = [text.partition(":")[0].partition(",")[0] for text in described]
    uses = Counter(name.casefold() for name in names)
    return tuple(
        name if uses[name.casefold()] == 1 else f"{name} ({text.partition(': ')[2]})"
        for name, text in zip(names, described, strict=True)
    )


def class_names(classifier: Classifier) -> tuple[str, ...]:
    """A timm model's own label names, else ImageNet's if it has 1,000 classes, else numbers."""
    count = classifier.class_count()
    own = getattr(classifier.members()[0].network, "pretrained_cfg", {}).get("label_names")
    if isinstance(own, list) and len(own) == count and own != list(imagenet_synsets()):
        return tuple(own)
    if count == IMAGENET_CLASSES:
        return imagenet_names()
    return tuple(f"class {index}" for index in range(count))


def find_classes(wanted: Sequence[int | str], names: Sequence[str]) -> list[int]:
    """Indices of distinct classes, given as 0-based indices, ImageNet synsets or names."""
    indices = [_find_class(str(item), names) for item in wanted]
    require(indices, "The list of target classes is empty.")
    require(len(set(indices)) == len(indices), f"The targets {list(wanted)} name a class twice.")
    return indices


def places_among(targets: Tensor, known: Iterable[int]) -> Tensor:
    """The place of each target class among those that a network was trained for."""
    place = {target: i for i, target in enumerate(known)}
    unknown = sorted(set(targets.tolist()) - place.keys())
    require(
        not unknown,
        f"The network knows the targets {first_few(list(place), 8)}, not {first_few(unknown)}.",
    )
    return torch.tensor([place[target] for target in targets.tolist()], device=targets.device)


def _find_class(text: str, names: Sequence[str]) -> int:
    if text.removeprefix("-").isdecimal():
        require(0 <= int(text) < len(names), f"Class {text} is outside 0 to {len(names) - 1}.")
        return int(text)
    if tuple(names) == imagenet_names() and text in imagenet_synsets():
        return imagenet_synsets()[text]
    wanted = text.replace("_", " ").casefold()
    spelt = [name.replace("_", " ").casefold() for name in names]
    matches = [i for i, name in enumerate(spelt) if wanted in (name, name.partition(" (")[0])]
    if not matches:
        raise InputError(f"No class is called {text!r}.{suggestion(text, names)}")
    require(len(matches) == 1, f"{text!r} names the classes {matches}; give one by its index.")
    return matches[0]
