"""Random numbers that belong to an image rather than to the process."""

import hashlib
import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from spillover.errors import require_count

# SplitMix64's constants, as signed 64-bit integers.
_GAMMA = 0x9E3779B97F4A7C15 - 2**64
_MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)
_FLOAT_BITS = 24
_HASHING_THREADS = 4


def require_seed(seed: int) -> None:
    require_count("The seed", seed, 2**32 - 1, least=0)


def _key(seed: int, content: Any) -> int:
    digest = hashlib.sha256(f"{seed}:".encode())
    digest.update(content)
    return int.from_bytes(digest.digest()[:8], signed=True)


def _top_bits(z: Tensor, shift: int) -> Tensor:
    return (z >> shift) & (2 ** (64 - shift) - 1)


def _splitmix(keys: Tensor, counter: Tensor | int) -> Tensor:
    """Output number `counter` of the SplitMix64 generators seeded with `keys`."""
    z = keys + (torch.as_tensor(counter) + 1) * _GAMMA
    z = (z ^ _top_bits(z, 30)) * _MULTIPLIERS[0]
    z = (z ^ _top_bits(z, 27)) * _MULTIPLIERS[1]
    return z ^ _top_bits(z, 31)


class Draws:
    """One independent random stream for each row of a batch.

    A stream depends only on its key, so batch size, process count and resuming change no draw.
    torch's generators cannot do this in one call for a whole batch. The keys stay on the host,
    which lets code branch on a draw without waiting for the device.
    """

    def __init__(self, keys: Tensor, device: torch.device | str = "cpu") -> None:
        self.keys = keys
        self.device = torch.device(device)

    @classmethod
    def for_ids(cls, seed: int, ids: Iterable[bytes], device: torch.device | str = "cpu") -> Self:
        return cls(torch.tensor([_key(seed, id_) for id_ in ids]), device)

    @classmethod
    def for_images(cls, seed: int, levels: Tensor) -> Self:
        """Streams identified by the uint8 pixels, so that renaming a file changes nothing."""
        pixels = torch.empty(levels.shape, dtype=torch.uint8, pin_memory=levels.is_cuda)
        with ThreadPoolExecutor(_HASHING_THREADS) as pool:  # A GPU is idle meanwhile.
            keys = list(pool.map(partial(_key, seed), pixels.copy_(levels).numpy()))
        return cls(torch.tensor(keys), levels.device)

    def __getitem__(self, rows: Tensor | slice) -> "Draws":
        return Draws(self.keys[rows], self.device)

    def repeat(self, copies: int) -> "Draws":
        return Draws(self.keys.repeat(copies), self.device)

    def fork(self, branch: Tensor | int) -> "Draws":
        """New streams, equal for equal `branch` numbers. This one does not advance."""
        return Draws(_splitmix(~self.keys, branch), self.device)

    def choice(self, options: int) -> Tensor:
        """One integer in [0, options) for each row, on the host."""
        return _top_bits(self._advance(), 1) % options

    def uniform(self, *shape: int) -> Tensor:
        """float32 in [0, 1), of shape (rows, *shape), on the device."""
        keys = self.to_device(self._advance())
        bits = _splitmix(keys[:, None], torch.arange(math.prod(shape), device=self.device))
        return (_top_bits(bits, 64 - _FLOAT_BITS).float() / 2**_FLOAT_BITS).view(-1, *shape)

    def normal(self, *shape: int) -> Tensor:
        return torch.special.ndtri(self.uniform(*shape).clamp(min=2**-_FLOAT_BITS))

    def patches(self, rows: int, columns: int, chosen: int, side: int) -> Tensor:
        """A (batch, 1, rows·side, columns·side) mask that is True on `chosen` random squares."""
        mask = (self.uniform(rows * columns).argsort() < chosen).view(-1, 1, rows, columns)
        return mask.repeat_interleave(side, 2).repeat_interleave(side, 3)

    def on_host(self) -> "Draws":
        """Fresh streams whose numbers stay on the host, for code that branches on them."""
        return Draws(_splitmix(self._advance(), -1))

    def to_device(self, values: Tensor) -> Tensor:
        return values.to(self.device, non_blocking=True)

    def _advance(self) -> Tensor:
        self.keys = _splitmix(self.keys, 0)
        return self.keys
