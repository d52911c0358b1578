"""Folding evaluation-mode BatchNorm into the convolution before it."""

from collections import Counter

from timm.layers import BatchNormAct2d
from torch import fx, nn
from torch.nn.utils import fuse_conv_bn_eval


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, nn.Conv2d | nn.BatchNorm2d) or super().is_leaf_module(
            module, name
        )


def fold_batch_norm(network: nn.Module) -> None:
    """Fold in place. The graph is traced only to find the pairs, so module names survive."""
    for conv_name, norm_name in _conv_norm_pairs(network):
        conv, norm = network.get_submodule(conv_name), network.get_submodule(norm_name)
        # Other subclasses, and hooks, may compute something that folding would change.
        if type(conv) is not nn.Conv2d or type(norm) not in (nn.BatchNorm2d, BatchNormAct2d):
            continue
        hooked = any(module._forward_hooks or module._forward_pre_hooks for module in (conv, norm))
        if hooked or norm.running_mean is None:
            continue
        network.set_submodule(conv_name, fuse_conv_bn_eval(conv, norm))  # type: ignore[arg-type]
        remainder = norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity()
        network.set_submodule(norm_name, remainder)


def _conv_norm_pairs(network: nn.Module) -> list[tuple[str, str]]:
    """Names of modules, each called once, where the first feeds the second and nothing else."""
    if not any(isinstance(module, nn.BatchNorm2d) for module in network.modules()):
        return []
    try:
        graph = _Tracer().trace(network)
    except Exception:  # Control flow that depends on the input: the model runs unfolded.
        return []
    calls = graph.find_nodes(op="call_module")
    uses = Counter(id(module) for _, module in network.named_modules(remove_duplicate=False))
    times_called = Counter(node.target for node in calls)
    single = {
        node
        for node in calls
        if times_called[node.target] == uses[id(network.get_submodule(node.target))] == 1
    }
    return [
        (node.target, str(user.target))
        for node in single
        for user in node.users
        if len(node.users) == 1 and user in single
    ]
