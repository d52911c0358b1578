"""Reading weights as training scripts save them, without running the file's code."""

import hashlib
import pickle
import re
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from spillover.errors import InputError, explain_failure, first_few, require

State = dict[str, Tensor]
Checkpoint = dict[str, Tensor]
"""Every tensor of a file, under the keys that lead to it, joined by dots."""

_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
_SIDE_COPIES = re.compile(r"(?<![a-z])(ema|swa|teacher|optimizer|callbacks)", re.IGNORECASE)
# Counters and fixed tables, which older releases of the libraries saved or left out.
_UNUSED = ("num_batches_tracked", "relative_position_index", "attn_mask", "position_ids")
_MOST_FOREIGN_CLASSES = 200


def read_checkpoint(location: str, source: str | None = None) -> Checkpoint:
    """`source` says where to get the file, for the error when it is missing."""
    path = _download(location) if re.match("https?://", location) else Path(location).expanduser()
    hint = f" Download it from {source}." if source else ""
    require(path.is_file(), f"There are no weights at {location}.{hint}")
    with path.open("rb") as file:
        start = file.read(16)
    require(
        start[8:9] == b"{" or start.startswith((b"PK", b"\x80")),
        f"{location} is neither safetensors nor a PyTorch checkpoint: it starts with {start!r}. "
        f"A failed download often leaves a web page in its place.",
    )
    with explain_failure(f"Cannot read the weights in {location}"):
        saved = load_file(path) if start[8:9] == b"{" else _load_tensors_only(path)
    checkpoint = {_WRAPPERS.sub("", key): tensor for key, tensor in _tensors(saved, "")}
    require(
        checkpoint,
        f"{location} holds no state dictionary. If it is a whole pickled model, which would run "
        f"code, save `model.state_dict()` instead.",
    )
    for key in [key for key in checkpoint if key.endswith("_orig")]:  # torch.nn.utils.prune
        if (mask := checkpoint.pop(key.removesuffix("orig") + "mask", None)) is not None:
            checkpoint[key.removesuffix("_orig")] = checkpoint.pop(key) * mask
    return checkpoint


def weights_for(
    network: nn.Module, checkpoint: Checkpoint, location: str, prefix: str | None = None
) -> State:
    """The part of the checkpoint that has the network's keys, under `prefix` or wherever it is."""
    wanted = list(_needed(network))
    if prefix is not None:
        return _below(checkpoint, f"{prefix.rstrip('.')}.".lstrip("."))
    prefixes = [
        key.removesuffix(wanted[0]) for key in checkpoint if f".{key}".endswith(f".{wanted[0]}")
    ]
    counts = {one: sum(one + key in checkpoint for key in wanted) for one in prefixes or [""]}
    best = [one for one, count in counts.items() if count == max(counts.values())]
    best = [one for one in best if not _SIDE_COPIES.search(one)] or best
    require(
        len(best) == 1,
        f"{location} holds several such networks, under {first_few(best)} "
        f"Choose one with the key `prefix`.",
    )
    return _below(checkpoint, best[0])


def load_weights(network: nn.Module, state: State, location: str) -> None:
    """Tensors of modules that the network lacks altogether, such as a second head, are left."""
    needed = _needed(network)
    own_modules = {key.partition(".")[0] for key in needed}
    misfits = [
        key for key, own in needed.items() if key not in state or state[key].shape != own.shape
    ]
    misfits += [
        key
        for key in state.keys() - needed.keys()
        if key.partition(".")[0] in own_modules and not key.endswith(_UNUSED)
    ]
    require(
        not misfits,
        f"{location} does not fit the network at {first_few(sorted(misfits), 3)}. "
        f"Its keys include {first_few(list(state), 3)}.",
    )
    with torch.no_grad():
        for key, own in needed.items():
            own.copy_(state[key])


def _needed(network: nn.Module) -> State:
    own = network.state_dict().items()
    return {_WRAPPERS.sub("", key): tensor for key, tensor in own if not key.endswith(_UNUSED)}


def _below(checkpoint: Checkpoint, prefix: str) -> State:
    return {k.removeprefix(prefix): v for k, v in checkpoint.items() if k.startswith(prefix)}


def _tensors(saved: object, prefix: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(saved, Tensor):
        yield prefix.removesuffix("."), saved
    elif isinstance(saved, Mapping | list | tuple):
        for key, value in saved.items() if isinstance(saved, Mapping) else enumerate(saved):
            yield from _tensors(value, f"{prefix}{key}.")


class _Ignored:
    """Takes the place of any class or function that a checkpoint names."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _IgnoredMapping:
    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def _load_tensors_only(path: Path) -> object:
    """Settings saved beside the weights, such as NumPy scalars, are read as inert stand-ins."""
    stand_ins: list[Any] = []
    for _ in range(_MOST_FOREIGN_CLASSES):
        try:
            # Python 2 wrote its arrays as text. torch warns of an encoding, and then uses it.
            with (
                torch.serialization.safe_globals(stand_ins),
                warnings.catch_warnings(action="ignore"),
            ):
                return torch.load(path, map_location="cpu", weights_only=True, encoding="latin1")
        except pickle.UnpicklingError as error:
            named = re.search(r"GLOBAL (\S+) was not an allowed", str(error))
            if not named:
                break
            name = named[1] if "." in named[1] else f"builtins.{named[1]}"
            kind = _IgnoredMapping if name.lower().endswith("dict") else _Ignored
            stand_ins.append((type("Ignored", (kind,), {}), name))
    raise InputError(f"{path} cannot be read without running its code. Save only its state_dict.")


def _download(url: str) -> Path:
    # Two addresses may end in the same file name.
    folder = Path(torch.hub.get_dir(), "checkpoints", hashlib.sha256(url.encode()).hexdigest()[:16])
    path = folder / Path(urlparse(url).path).name
    if not path.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return path
