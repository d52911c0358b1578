"""Short hashes of settings, files, tensors and the user's own code."""

import ast
import hashlib
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from spillover.files import by_version

# What these compute is covered by a classifier's probe images and an attack's settings.
_LIBRARIES = {"spillover", "torch", "torchvision", "timm", "transformers", "open_clip", "builtins"}
_LIBRARIES |= {"lightning_modules"}  # As a checkout may also import it.
_INSTALLED = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@by_version
def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tensor_digests(tensors: Iterable[Tensor], dtype: torch.dtype) -> list[bytes]:
    """Sorted by content, since a wrapper or an export renames and reorders tensors."""
    dense = (t.dequantize() if t.is_quantized else t.detach() for t in tensors)
    arrays = (tensor.to("cpu", dtype).contiguous().numpy() for tensor in dense)
    return sorted(hashlib.sha256(array.reshape(-1).data).digest() for array in arrays)


def code_digests(definitions: Iterable[object]) -> list[str]:
    """The files that define these classes and functions, and the user's files that those use."""
    waiting = {_module_name(one) for one in definitions}
    seen: set[str] = set()
    digests = []
    while waiting:
        seen.add(name := waiting.pop())
        if source := _source(name):
            digests.append(_syntax_digest(source.read_bytes()))
            used = {_module_name(value) for value in vars(sys.modules[name]).values()}
            waiting |= {other for other in used - seen if _is_own(other, name)}
    return sorted(digests)


def _module_name(thing: object) -> str:
    if inspect.ismodule(thing):
        return thing.__name__
    return str(
        (thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing)).__module__
    )


def _source(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    readable = file.endswith(".py") and Path(file).is_file()
    return Path(file) if readable and module.partition(".")[0] not in _LIBRARIES else None


def _is_own(module: str, importer: str) -> bool:
    """Of the importer's package, or of none that is installed."""
    if module.partition(".")[0] == importer.partition(".")[0]:
        return True
    source = _source(module)
    return source is not None and not any(map(source.is_relative_to, _INSTALLED))


@cache
def _syntax_digest(source: bytes) -> str:
    """Comments and layout change nothing."""
    return digest(ast.unparse(ast.parse(source)))
