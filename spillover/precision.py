"""Where bfloat16 is used: inside networks only, and by default only where it is faster."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def autocast(device: torch.device, bf16: bool) -> torch.autocast:
    """Turn bfloat16 on or off, whatever the caller's context.

    The cache is off because it would keep serving a weight's cast after an optimiser update.
    """
    return torch.autocast(device.type, torch.bfloat16, enabled=bf16, cache_enabled=False)


@contextmanager
def float32_products(precision: str) -> Iterator[None]:
    """torch's setting for a while: "high" lets a GPU multiply matrices in 10-bit TF32."""
    # The caller may have used the older switch or the backends' own, and each must come back.
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    before, overall = [backend.fp32_precision for backend in backends], "highest"
    with suppress(RuntimeError):  # It cannot be read once a backend differs from it.
        overall = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for backend, setting in zip(backends, before, strict=True):
            backend.fp32_precision = setting


@contextmanager
def strict_float32(device: torch.device) -> Iterator[None]:
    """For scoring: no bfloat16, nor the TF32 that GPUs otherwise use in convolutions."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        with autocast(device, bf16=False), float32_products("highest"):
            yield
    finally:
        convolutions.fp32_precision = before
