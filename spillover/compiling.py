"""Deciding whether `torch.compile` repays the time that it takes."""

import os
import shutil
from importlib.util import find_spec

import torch

# Twice the work at which compiling broke even on an H100, or more.
ATTACK_GRADIENTS = 2_000_000  # In each process, at 224 px.
FLOW_UPDATES = 5_000


def should_compile(asked: bool | None, device: torch.device, work: float, enough: float) -> bool:
    """As asked; or else on a GPU, for enough work, where there is a compiler."""
    if asked is not None:
        return asked
    return device.type == "cuda" and work >= enough and has_compiler()


def has_compiler() -> bool:
    compilers = filter(None, (os.environ.get("CC"), "gcc", "clang"))
    return find_spec("triton") is not None and any(map(shutil.which, compilers))
