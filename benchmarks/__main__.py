"""`python -m benchmarks`: every speed figure, beside its peer or baseline."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import torch
from jsonargparse import auto_cli

from benchmarks import attacks, flow, overheads
from benchmarks.timing import Setting

Part = Literal[
    "mumodig", "rivals", "training", "generation", "start-up", "indexing", "scoring", "scale"
]
PARTS: dict[Part, Callable[[Setting], None]] = {
    "mumodig": attacks.mumodig,
    "rivals": attacks.rivals,
    "training": flow.training,
    "generation": flow.generation,
    "start-up": overheads.start_up,
    "indexing": overheads.indexing,
    "scoring": overheads.scoring,
    "scale": overheads.scale,
}


def main(
    parts: list[Part] | None = None,
    pretrained: bool = False,
    compile: bool = False,
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
) -> None:
    """Time each contender in a process of its own. GiB is peak memory, on the GPU if one is used.

    Args:
        parts: What to time; by default, everything.
        pretrained: Download the attacks' classifiers, instead of using random weights.
        compile: Also time torch.compile, which adds minutes.
        device: Where to run.
    """
    os.environ["TQDM_DISABLE"] = "1"
    started, where = time.perf_counter(), torch.device(device)
    name = torch.cuda.get_device_name(where) if where.type == "cuda" else where.type
    print(f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    with TemporaryDirectory() as scratch:
        for part in parts or PARTS:
            PARTS[part](Setting(where, pretrained, compile, Path(scratch)))
    print(f"\nFinished in {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    auto_cli(main)
