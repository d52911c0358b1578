"""Class names, and finding a class by index, synset or name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import torch
from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import Tensor, nn

from spillover.errors import InputError, first_few, require, suggestion

Names = tuple[str, ...]

IMAGENET_CLASSES = 1000
_PLACEHOLDER = re.compile(r"(class |LABEL_)\d+")


@cache
def imagenet_synsets() -> dict[str, int]:
    return {synset: index for index, synset in enumerate(ImageNetInfo().label_names())}


@cache
def imagenet_names(subset: str = "imagenet-1k") -> Names:
    """Each class's first synonym, with its definition where two classes share one ("crane")."""
    info = ImageNetInfo(subset)
    described = [info.index_to_description(i, detailed=True) for i in range(info.num_classes())]
    names = [text.partition(":")[0].partition(",")[0] for text in described]
    uses = Counter(name.casefold() for name in names)
    return tuple(
        name if uses[name.casefold()] == 1 else f"{name} ({text.partition(': ')[2]})"
        for name, text in zip(names, described, strict=True)
    )


def numbered(count: int) -> Names:
    """What stands in for names that nobody gave."""
    return tuple(f"class {index}" for index in range(count))


def is_placeholder(name: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(name))


def checked_names(given: Iterable[object] | None) -> Names | None:
    """None for placeholders, and our spelling for any library's list of ImageNet's classes."""
    names = tuple(str(name) for name in given or ())
    if all(map(is_placeholder, names)):
        return None
    if len(names) == IMAGENET_CLASSES:
        in_place = sum(i in matches(name, imagenet_names()) for i, name in enumerate(names))
        if in_place > 0.9 * IMAGENET_CLASSES:
            return imagenet_names()
    return names


def timm_names(network: nn.Module) -> Names | None:
    """Those in the model's configuration, or of the larger ImageNet that its head is for."""
    count = getattr(network, "num_classes", None)
    own = getattr(network, "pretrained_cfg", {}).get("label_names")
    if isinstance(own, list) and len(own) == count:
        return tuple(own)
    subset = count and count > IMAGENET_CLASSES and infer_imagenet_subset(network)
    return imagenet_names(subset) if subset else None


def matches(name: str, names: Names) -> list[int]:
    """The classes that `name` may mean. Case, underscores and hyphens do not count."""
    exact, spelt, synonyms = _spellings(names)
    synset = name[:9] if re.match(r"n\d{8}", name) else ""
    keys = (plain_name(name), synset, plain_name(name.partition(",")[0]))
    candidates = [exact.get(name), spelt.get(keys[0]), *map(synonyms.get, keys)]
    return next(filter(None, candidates), [])


def index_of(name: str, names: Names, owner: str) -> int:
    found = matches(name, names)
    if not found:
        raise InputError(
            f"{owner} has no class called {name!r}.{suggestion(name, names)} "
            f"Its classes are {first_few(names, 10)}."
        )
    require(len(found) == 1, f"{name!r} names the classes {found}; give one by its index.")
    return found[0]


def find_classes(wanted: Sequence[int | str], names: Names) -> list[int]:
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


def _find_class(text: str, names: Names) -> int:
    if text.removeprefix("-").isdecimal() and text not in names:
        require(0 <= int(text) < len(names), f"Class {text} is outside 0 to {len(names) - 1}.")
        return int(text)
    return index_of(text, names, "The surrogate")


def plain_name(name: str) -> str:
    return " ".join(re.split(r"[\s_-]+", unicodedata.normalize("NFC", name).strip().casefold()))


@cache
def _spellings(names: Names) -> list[dict[str, list[int]]]:
    """Classes by their exact names, by those spelt plainly, and by their synonyms."""
    tables: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(3)]
    info = ImageNetInfo() if names == imagenet_names() else None
    for index, name in enumerate(names):
        synonyms = [name.partition(" (")[0], *name.split(",")]
        if info:
            synonyms += [
                info.index_to_label_name(index),
                *info.index_to_description(index).split(","),
            ]
        tables[0][name].append(index)
        tables[1][plain_name(name)].append(index)
        for synonym in set(map(plain_name, synonyms)) - {""}:
            tables[2][synonym].append(index)
    return tables
