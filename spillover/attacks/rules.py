"""Backward rules: changes to the surrogate's gradient that leave its logits as they are."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import timm.models.resnet
import timm.models.vision_transformer
import torch
import torch.nn.functional as F
import torchvision.models.resnet
from torch import Tensor, nn

from spillover.attacks.estimators import Estimator, PatchOut
from spillover.attacks.softening import SoftMaxPool, SoftReLU
from spillover.errors import look_up, require
from spillover.gradients import with_gradient_of
from spillover.models import Classifier

_RESIDUAL_BLOCKS = (
    *(timm.models.resnet.BasicBlock, timm.models.resnet.Bottleneck),
    *(torchvision.models.resnet.BasicBlock, torchvision.models.resnet.Bottleneck),
)
# What timm, torchvision, transformers and open_clip call the last module of a residual branch.
_BRANCH_ENDS = ("drop_path", "drop_path1", "drop_path2", "stochastic_depth", "ls_1", "ls_2")
# And, by the class of a block that has no such module, one through which its branch passes.
_BRANCHES = {
    "ResBottleneckBlock": ("f",),
    "EncoderBlock": ("dropout", "mlp"),
    "ResNetBasicLayer": ("layer",),
    "ResNetBottleNeckLayer": ("layer",),
    "ViTLayer": ("layernorm_before", "layernorm_after"),
}


class Rule(ABC):
    @abstractmethod
    def install(self, surrogate: Classifier) -> None:
        """Change the attack's own copy of the surrogate, or refuse one that the rule cannot fit."""

    def wrap(self, estimator: Estimator) -> Estimator:
        return estimator


@dataclass
class SGM(Rule):
    """Skip Gradient Method: damp the gradient through residual branches.

    As in MuMoDIG's release, each stage's first block is left alone, and a ResNet's gradient is
    scaled to unit deviation, so that all views count alike.

    Args:
        gamma: The damping; by default 0.2 for a ResNet and 0.5 for a DenseNet.
    """

    gamma: float | None = None

    def install(self, surrogate: Classifier) -> None:
        blocks = _find(surrogate, _RESIDUAL_BLOCKS)
        branches = [(block.conv1, 0.2) for name, block in blocks if not name.endswith(".0")]
        branches += [(layer.conv2, 0.5) for layer in _dense_layers(surrogate)]
        require(branches, f"SGM needs a ResNet or DenseNet, which {surrogate.name} is not.")
        for module, default in branches:
            _damp(module, default if self.gamma is None else self.gamma)
        if blocks:  # The release scales at every block, but only the last scaling survives.
            _on_gradient(blocks[0][1], _unit_deviation)


@dataclass
class Shortcuts(Rule):
    """SGM's idea for any surrogate: damp every residual branch that can be recognised.

    Those are the blocks of timm's and torchvision's architectures. Others are left alone.
    """

    gamma: float = 0.7

    def __post_init__(self) -> None:
        require(0 < self.gamma <= 1, f"gamma must be in (0, 1], not {self.gamma}.")

    def install(self, surrogate: Classifier) -> None:
        branches = [layer.conv2 for layer in _dense_layers(surrogate)]
        for _, block in _find(surrogate, nn.Module):
            children = dict(block.named_children())
            if isinstance(block, _RESIDUAL_BLOCKS):
                names: Sequence[str] = ["conv1"]
            elif ends := [name for name in _BRANCH_ENDS if name in children]:
                names = ends
            elif getattr(block, "use_res_connect", False):  # torchvision's MobileNets.
                names = list(children)[:1]
            else:
                names = _BRANCHES.get(type(block).__name__, ())
            branches += [children[name] for name in names if name in children]
        for module in branches:
            _damp(module, self.gamma)


@dataclass
class Soften(Rule):
    """Soft derivatives for every ReLU and max-pooling module. Other layers are left alone.

    Args:
        sharpness: The sigmoid's slope, in units of a layer's root mean square.
        pooling: The same for pooling's softmax; 0 leaves pooling alone.
    """

    sharpness: float = 3.0
    pooling: float = 4.0

    def __post_init__(self) -> None:
        require(
            self.sharpness > 0 and self.pooling >= 0,
            "sharpness must be above 0, and pooling 0 or more.",
        )

    def install(self, surrogate: Classifier) -> None:
        for name, module in list(surrogate.named_modules(remove_duplicate=False)):
            if type(module) is nn.ReLU:
                surrogate.set_submodule(name, SoftReLU(self.sharpness))
            elif (
                self.pooling
                and isinstance(module, nn.MaxPool2d)
                and module.dilation == 1
                and not module.return_indices
            ):
                surrogate.set_submodule(name, SoftMaxPool(module, self.pooling))


@dataclass
class BPA(Rule):
    """Backward Propagation Attack: smooth derivatives for a ResNet's late ReLUs and its pooling.

    Args:
        temperature: How sharply max-pooling's gradient favours the maximum.
    """

    temperature: float = 10.0

    def install(self, surrogate: Classifier) -> None:
        late = [
            block
            for name, block in _find(surrogate, _RESIDUAL_BLOCKS)
            if "layer4." in name or ("layer3." in name and not name.endswith(".0"))
        ]
        require(late, f"BPA needs a ResNet, which {surrogate.name} is not.")
        for block in late:
            for name, child in block.named_children():
                if isinstance(child, nn.ReLU):
                    block.add_module(name, _SmoothReLU())
        for name, pool in _find(surrogate, nn.MaxPool2d):
            surrogate.set_submodule(name, _SmoothMaxPool(pool, self.temperature))


@dataclass
class PNA(Rule):
    """Pay No Attention: no gradient flows through a transformer's attention maps."""

    def install(self, surrogate: Classifier) -> None:
        layers = [m for _, m in _find(surrogate, nn.Module) if hasattr(m, "attn_drop")]
        require(
            layers and all(isinstance(layer.attn_drop, nn.Module) for layer in layers),
            f"PNA needs a timm vision transformer, which {surrogate.name} is not.",
        )
        for layer in layers:
            # Fused attention never calls `attn_drop`, through which the map passes.
            layer.fused_attn, layer.attn_drop = False, _Detach()


@dataclass
class PNAPO(PNA):
    """PNA with PatchOut, as MuMoDIG's release adds it to another attack."""

    def wrap(self, estimator: Estimator) -> Estimator:
        return PatchOut(estimator)


@dataclass
class TGR(Rule):
    """Token Gradient Regularization: damp a ViT's gradients, and drop their extreme tokens."""

    def install(self, surrogate: Classifier) -> None:
        blocks = _find(surrogate, timm.models.vision_transformer.Block)
        require(blocks, f"TGR needs a timm ViT or DeiT, which {surrogate.name} is not.")
        for _, block in blocks:
            block.attn.fused_attn = False  # Or the map would not pass through `attn_drop`.
            _on_gradient(block.attn.attn_drop, lambda g: 0.25 * _without_extreme_pairs(g))
            _on_gradient(block.attn.qkv, lambda g: 0.75 * _without_extreme_tokens(g))
            _on_gradient(block.norm2, lambda g: 0.5 * _without_extreme_tokens(g))


RuleName = Literal["sgm", "shortcuts", "soften", "bpa", "pna", "pnapo", "tgr"]
RULES: dict[str, type[Rule]] = {
    "sgm": SGM,
    "shortcuts": Shortcuts,
    "soften": Soften,
    "bpa": BPA,
    "pna": PNA,
    "pnapo": PNAPO,
    "tgr": TGR,
}


def find_rules(rules: Sequence[RuleName | Rule]) -> list[Rule]:
    return [look_up(rule, RULES, "rule")() if isinstance(rule, str) else rule for rule in rules]


def _dense_layers(surrogate: Classifier) -> list[Any]:
    return [m for m in surrogate.modules() if type(m).__name__.lstrip("_") == "DenseLayer"]


def _without_extreme_tokens(gradient: Tensor) -> Tensor:
    """(batch, tokens, channels), with each channel's largest and smallest entry zeroed."""
    extremes = torch.cat([gradient.argmax(1, keepdim=True), gradient.argmin(1, keepdim=True)], 1)
    return gradient.scatter(1, extremes, 0)


def _without_extreme_pairs(gradient: Tensor) -> Tensor:
    """(batch, heads, tokens, tokens), with the rows and columns of each head's extremes zeroed."""
    flat, tokens = gradient.flatten(2), gradient.shape[-1]
    extremes = torch.stack([flat.argmax(2), flat.argmin(2)], 2)
    kept = torch.ones_like(gradient[..., 0])
    rows, columns = kept.scatter(2, extremes // tokens, 0), kept.scatter(2, extremes % tokens, 0)
    return gradient * rows[..., None] * columns[..., None, :]


def _find(surrogate: Classifier, kinds: Any) -> list[tuple[str, Any]]:
    return [(name, m) for name, m in surrogate.named_modules() if isinstance(m, kinds)]


def _damp(module: nn.Module, gamma: float) -> None:
    """Scale the gradient at the module's output. Unlike a tensor's hook, this compiles."""
    module.register_forward_hook(lambda _, inputs, output: output.detach().lerp(output, gamma))


def _on_gradient(module: nn.Module, change: Any) -> None:
    def watch(module: nn.Module, inputs: object, output: Tensor) -> None:
        if output.requires_grad:
            output.register_hook(change)

    module.register_forward_hook(watch)


def _unit_deviation(gradient: Tensor) -> Tensor:
    # In float64, since a confident surrogate's gradients are too small to square in float32.
    deviation = gradient.double().std((1, 2, 3), keepdim=True)
    return gradient / deviation.clamp(min=torch.finfo().tiny).to(gradient.dtype)


class _Detach(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.detach()


class _SmoothReLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return with_gradient_of(x.relu(), F.silu(x))


class _SmoothMaxPool(nn.Module):
    """Spreads the gradient by softmax(temperature · x), which is log-sum-exp's derivative."""

    def __init__(self, pool: nn.MaxPool2d, temperature: float) -> None:
        super().__init__()
        self.pool: Any = pool
        self.temperature = temperature

    def forward(self, x: Tensor) -> Tensor:
        size, stride = self.pool.kernel_size, self.pool.stride
        smooth = F.pad(self.temperature * x.float(), [self.pool.padding] * 4).movedim(1, 3)
        for dim in (1, 2):  # A window's sum is a sum of its columns' sums.
            starts = torch.arange(0, smooth.shape[dim] - size + 1, stride, device=x.device)
            parts = (smooth.index_select(dim, starts + offset) for offset in range(size))
            smooth = reduce(torch.logaddexp, parts)
        return with_gradient_of(self.pool(x.detach()), smooth.movedim(3, 1) / self.temperature)
