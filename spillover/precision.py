"""Where bfloat16 is used: inside networks only, and by default only where it is faster."""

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
