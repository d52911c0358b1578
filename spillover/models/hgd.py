"""HGD (Liao et al., 2018): four classifiers, each behind its own denoiser, with summed logits."""

import re
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from spillover.models.classes import IMAGENET_CLASSES
from spillover.models.classifier import Classifier
from spillover.models.weights import State, load_weights, read_checkpoint

SIZE = (299, 299)
_SOURCE = "github.com/lfz/Guided-Denoise"
_WIDTHS, _UNITS = (64, 128, 256, 256, 256), (2, 3, 3, 3, 3)
_IMAGENET, _HALVES = (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD), ((0.5,), (0.5,))

# Each file's classifier in timm, and its normalisation.
MEMBERS = {
    "denoise_res_015.ckpt": ("resnet152", _IMAGENET),
    "denoise_inres_014.ckpt": ("inception_resnet_v2", _HALVES),
    "denoise_incepv3_012.ckpt": ("inception_v3", _HALVES),
    "denoise_rex_001.ckpt": ("resnext101_64x4d", _IMAGENET),
}

# timm's names for Inception-v3's branches, in the order in which the release numbers them.
_POOL = ["", "branch_pool"]
_INCEPTION_BRANCHES: dict[str, list[str | list[str]]] = {
    "5[bcd]": [["branch1x1"], "branch5x5_", "branch3x3dbl_", _POOL],
    "6a": [["branch3x3"], "branch3x3dbl_"],
    "6[bcde]": [["branch1x1"], "branch7x7_", "branch7x7dbl_", _POOL],
    "7a": ["branch3x3_", "branch7x7x3_"],
    "7[bc]": [
        ["branch1x1"],
        ["branch3x3_1", "branch3x3_2a", "branch3x3_2b"],
        ["branch3x3dbl_1", "branch3x3dbl_2", "branch3x3dbl_3a", "branch3x3dbl_3b"],
        _POOL,
    ],
}
_INCEPTION_STEM = {"1a": "3x3", "2a": "3x3", "2b": "3x3", "3b": "1x1", "4a": "3x3"}
_RESNEXT_LAYERS = {
    **{"0.0.0": "conv1", "0.0.1": "bn1", "0.0.3": "conv2", "0.0.4": "bn2"},
    **{"0.1": "conv3", "0.2": "bn3", "1.0": "downsample.0", "1.1": "downsample.1"},
}


class HGD(nn.ModuleList):
    """Takes RGB in [0, 1] at 299 px.

    Args:
        folder: Where the four published checkpoints are.
        align_corners: In the denoisers' upsampling. True is what the release's PyTorch did, and
            false is what TransferAttack's does.
    """

    def __init__(self, folder: str = "weights/hgd", align_corners: bool = False) -> None:
        super().__init__(_load_member(Path(folder, file), align_corners) for file in MEMBERS)

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([member(images) for member in self]).sum(0)


class Denoiser(nn.Module):
    """A U-Net that adds its output to the normalised image. Names follow the checkpoints'."""

    def __init__(self, align_corners: bool) -> None:
        super().__init__()
        self.align_corners = align_corners
        levels = range(len(_WIDTHS))
        self.fwd = nn.ModuleList(
            _group((3, *_WIDTHS)[i], _WIDTHS[i], _UNITS[i], stride=2 if i else 1) for i in levels
        )
        self.back = nn.ModuleList(
            _group(_WIDTHS[i] + _WIDTHS[i + 1], _WIDTHS[i], _UNITS[i], stride=1)
            for i in levels[:-1]
        )
        self.final = nn.Conv2d(_WIDTHS[0], 3, 1, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        skips = [images]
        for group in self.fwd:
            skips.append(group(skips[-1]))
        x = skips.pop()
        for group in reversed(self.back):
            skip = skips.pop()
            x = F.interpolate(x, skip.shape[2:], mode="bilinear", align_corners=self.align_corners)
            x = group(torch.cat([x, skip], 1))
        return images + self.final(x)


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x)).relu()


def _group(inputs: int, outputs: int, units: int, stride: int) -> nn.Sequential:
    later = (_Unit(outputs, outputs, 1) for _ in range(units - 1))
    return nn.Sequential(_Unit(inputs, outputs, stride), *later)


def _load_member(path: Path, align_corners: bool) -> Classifier:
    architecture, (mean, std) = MEMBERS[path.name]
    checkpoint = read_checkpoint(str(path), _SOURCE)
    denoising: State = {}
    classifying: State = {}
    for key, tensor in checkpoint.items():
        name = key.removeprefix("state_dict.").removeprefix("net.")
        if name.startswith("denoise."):
            denoising[re.sub(r"^denoise\.(0\.)?", "", name)] = tensor
        else:
            # The Inceptions have a background class first.
            head = name.startswith("classif.")
            classifying[timm_key(name, architecture)] = (
                tensor[-IMAGENET_CLASSES:] if head else tensor
            )
    denoiser, network = Denoiser(align_corners), timm.create_model(architecture)
    load_weights(denoiser, denoising, str(path))
    load_weights(network, classifying, str(path))
    if architecture == "inception_v3":
        for block in network.children():
            if hasattr(block, "branch_pool"):
                block.get_submodule("branch_pool").register_forward_pre_hook(_without_padding)
    return Classifier(nn.Sequential(denoiser, network), mean, std, SIZE, architecture)


def _without_padding(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """timm's average pooling counts the padding, and the release's does not."""
    (pooled,) = inputs
    return pooled / F.avg_pool2d(torch.ones_like(pooled[:1, :1]), 3, stride=1, padding=1)


def timm_key(key: str, architecture: str) -> str:
    """timm's name for a tensor of the release."""
    if architecture == "inception_v3":
        key = re.sub(r"^conv2d_(..)", lambda m: f"Conv2d_{m[1]}_{_INCEPTION_STEM[m[1]]}", key)
        key = re.sub(r"^mixed_(..)\.branch(\d)(?:[._](\d))?", _inception_unit, key, flags=re.I)
        return key.replace("classif.", "fc.")
    if architecture == "resnext101_64x4d":
        if block := re.fullmatch(r"features\.([4-7])\.(\d+)\.0\.([\d.]+)\.(\w+)", key):
            stage, number, layer, tensor = block.groups()
            return f"layer{int(stage) - 3}.{number}.{_RESNEXT_LAYERS[layer]}.{tensor}"
        return key.replace("features.0.", "conv1.").replace("features.1.", "bn1.")
    return key


def _inception_unit(match: re.Match[str]) -> str:
    block, unit = match[1], int(match[3] or 0)
    branches = next(found for kind, found in _INCEPTION_BRANCHES.items() if re.match(kind, block))
    branch = branches[int(match[2])]
    return f"Mixed_{block}.{f'{branch}{unit + 1}' if isinstance(branch, str) else branch[unit]}"
