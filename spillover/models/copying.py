"""A frozen copy of any module, which leaves the caller's own as it is."""

import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)

_OWN_STORES = ("_parameters", "_buffers", "_modules")


def unwrapped(network: nn.Module) -> nn.Module:
    """The module inside DataParallel, DistributedDataParallel or `torch.compile`."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(network.module)
    compiled = dict(network.named_children()).get("_orig_mod")
    return network if compiled is None else unwrapped(compiled)


@torch.no_grad()  # Or a TorchScript module's copy would stay in the original's graph.
def frozen_copy(network: Module) -> Module:
    try:
        twin = copy.deepcopy(network)
    except (RuntimeError, TypeError):
        twin = copy.deepcopy(network, _stand_ins(network))
    for parameter in twin.parameters():
        parameter.requires_grad_(False)
    return twin


def _stand_ins(network: nn.Module) -> dict[int, Any]:
    """For what cannot be copied: a pruned layer's weight is detached, and a lock is shared."""
    stand_ins: dict[int, Any] = {}
    for module in network.modules():
        if not isinstance(module, torch.jit.ScriptModule):
            for name, value in vars(module).items():
                if name not in _OWN_STORES:
                    _find_stand_ins(value, stand_ins)
    return stand_ins


def _find_stand_ins(value: object, stand_ins: dict[int, Any]) -> None:
    if isinstance(value, Tensor):
        stand_ins[id(value)] = value if value.is_leaf else value.detach().clone()
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _find_stand_ins(item, stand_ins)
    elif not callable(value):  # A hook or a method must follow its module into the copy.
        try:
            copy.deepcopy(value)
        except (RuntimeError, TypeError):
            stand_ins[id(value)] = value
