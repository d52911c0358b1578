"""Timing a contender in a process of its own, and printing it beside the others."""

import math
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch

from spillover.commands.messages import silence_libraries
from spillover.precision import has_native_bf16

T = TypeVar("T")


@dataclass(frozen=True)
class Setting:
    device: torch.device
    pretrained: bool
    compile: bool
    scratch: Path

    @property
    def gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def bf16(self) -> bool:
        return has_native_bf16(self.device)


class Timing(NamedTuple):
    seconds: float
    """For one unit of work, once warm."""
    start: float
    """The seconds that warming up took, any compiling included."""
    gibibytes: float


def isolated(function: Callable[..., T], *arguments: object) -> T:
    """Call in a new process, so that no contender inherits another's memory or caches."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.attacks", "benchmarks.flow"])
    with ProcessPoolExecutor(1, context, silence_libraries) as pool:
        return pool.submit(function, *arguments).result()


def now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def measure(
    work: Callable[[], object], units: int, device: torch.device, rounds: int, warm_ups: int = 1
) -> Timing:
    """The best of `rounds` calls, each of which does `units` of work."""
    moments = [now(device)]
    for _ in range(warm_ups + rounds):
        work()
        moments.append(now(device))
    return from_moments(moments, warm_ups, units, device)


def from_moments(moments: list[float], warm_ups: int, units: int, device: torch.device) -> Timing:
    best = torch.tensor(moments[warm_ups:], dtype=torch.float64).diff().min().item()
    peak = torch.cuda.max_memory_reserved() / 2**30 if device.type == "cuda" else host_peak()
    return Timing(best / units, moments[warm_ups] - moments[0], peak)


def host_peak(usage: resource.struct_rusage | None = None) -> float:
    """In gibibytes."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def heading(title: str, unit: str) -> None:
    print(f"\n{title:66}{unit:>10}{'speed':>8}{'GiB':>7}{'start, s':>10}", flush=True)


def line(name: str, timing: Timing, baseline: Timing, target: float | None = None) -> None:
    # Rounded down, so that a near miss does not print as the target.
    ratio = math.floor(100 * baseline.seconds / timing.seconds) / 100
    verdict = (
        "" if target is None else f"  target {target:g}×: {'met' if ratio >= target else 'missed'}"
    )
    figures = f"{timing.seconds:10.4g}{ratio:7.2f}×{timing.gibibytes:7.1f}{timing.start:10.1f}"
    print(f"  {name:64}{figures}{verdict}", flush=True)


def fastest(timings: Mapping[T, Timing]) -> tuple[T, Timing]:
    return min(timings.items(), key=lambda item: item[1].seconds)
