"""Fixed images on which a model shows what it computes, and control over any chance in it."""

import pickle
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.budget import from_levels, to_levels
from spillover.draws import Draws

PROBES = 4


def probe_images(size: Sequence[int], device: torch.device | str = "cpu") -> Tensor:
    """Blobs of colour under fine noise, which any smoothing or rounding changes."""
    draws = Draws.for_ids(0, (bytes([number]) for number in range(PROBES)))
    blobs = F.interpolate(draws.uniform(3, 4, 4), tuple(size), mode="bilinear")
    grain = torch.linspace(0.1, 0.8, PROBES).view(-1, 1, 1, 1)
    return from_levels(to_levels(blobs.lerp(draws.uniform(3, *size), grain))).to(device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch, NumPy and Python for a while, and then carry on from where they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed % 2**32)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed % 2**32)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def generator_states(device: torch.device) -> list[object]:
    """These change whenever something draws a random number."""
    on_device = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    in_torch = [state.tolist() for state in (torch.get_rng_state(), *on_device)]
    return [*in_torch, random.getstate(), pickle.dumps(np.random.get_state())]


def distance(first: Tensor, second: Tensor) -> float:
    """Between two models' outputs on the probes, as a share of how far the probes' own differ."""
    first, second = first.double(), second.double()
    spread = (first - first.mean(0)).norm() + 1e-2 * first.norm()
    return float((first - second).norm() / spread.clamp(min=1e-30))
