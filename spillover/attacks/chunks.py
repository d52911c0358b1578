"""How many rows go through the surrogate at once."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from spillover.models import Classifier
from spillover.precision import autocast

CPU_CHUNK = 8  # What stays in the cache.
_CPU_PIXELS = CPU_CHUNK * 512**2  # Larger images go through fewer at a time.
_OTHER_CHUNK = 64
_LARGEST_CHUNK = 1024  # Enough work for the fastest GPU to hide the host's.
_MEMORY_SHARE = 1 / 3
_WORKING_COPIES = 24  # Of an image in float32: views, paths, momentum and their gradients.


def default_chunk_size(
    surrogate: Classifier, shape: Sequence[int], device: torch.device, bf16: bool
) -> int:
    """On a GPU, the power of two whose activations fill up to a third of the free memory."""
    if device.type == "cpu":
        return max(1, min(CPU_CHUNK, _CPU_PIXELS // math.prod(shape[1:])))
    if device.type != "cuda":
        return _OTHER_CHUNK
    one, two = (_held(surrogate, torch.zeros(n, *shape, device=device), bf16) for n in (1, 2))
    row = max(two - one, 0) + _WORKING_COPIES * 4 * torch.Size(shape).numel()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    rows = int(_MEMORY_SHARE * (torch.cuda.mem_get_info(device)[0] + cached) / row)
    return min(2 ** max(rows.bit_length() - 1, 0), _LARGEST_CHUNK)


def _held(surrogate: Classifier, images: Tensor, bf16: bool) -> int:
    """The bytes that a forward pass saves for the backward one."""
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with (
        torch.enable_grad(),
        autocast(images.device, bf16),
        torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor),
        torch.compiler.set_stance("force_eager"),
    ):
        surrogate.forward(images.requires_grad_())  # Past `__call__`, which counts gradients.
    return sum(storages.values())
