"""Iterative attacks beside torchattack's, at equal numbers of gradients."""

import warnings
from functools import partial
from typing import Any

import torch
import torchattack
from torch import Tensor

from benchmarks.random_models import create_classifier
from benchmarks.timing import Setting, Timing, fastest, heading, isolated, line, measure
from spillover import Classifier, create_attack

RESNET, SWIN, VIT = "resnet18.tv_in1k", "swin_tiny_patch4_window7_224", "vit_small_patch16_224"

_PEER_BATCHES = {RESNET: (2, 4, 8), SWIN: (2, 4)}  # On a GPU, 64 times these.

# Our name: torchattack's class, and the settings that give it the same work.
RIVALS: dict[str, tuple[str, dict[str, Any]]] = {
    "mim": ("MIFGSM", {}),
    "dim": ("DIFGSM", {"diversity_prob": 0.5}),
    "tim": ("TIFGSM", {}),
    "sim": ("SINIFGSM", {"m": 5}),
    "mig": ("MIG", {"s_factor": 20}),
    "gra": ("GRA", {}),
    "ssa": ("SSA", {}),
    "bsr": ("BSR", {"num_block": 3}),
    "naa": ("NAA", {"feature_layer_cfg": "layer1"}),
    "sgm": ("SGM", {"hook_cfg": "resnet18"}),
    "bpa": ("BPA", {"hook_cfg": "resnet18"}),
    "pnapo": ("PNAPatchOut", {"hook_cfg": "vit_base_patch16_224"}),
    "vmi": ("VMIFGSM", {"n": 20}),
    "admix": ("Admix", {}),
    "decowa": ("DeCoWA", {}),
    "tgr": ("TGR", {"hook_cfg": "vit_base_patch16_224"}),
    "bfa": ("BFA", {"feature_layer_cfg": "layer2.1"}),
    "ilpd": ("ILPD", {"feature_layer_cfg": "layer2.1"}),
}


def mumodig(setting: Setting) -> None:
    for surrogate in (RESNET, SWIN):
        heading(f"MuMoDIG on {surrogate}", "s/image")
        steps = 10 if surrogate == RESNET else 2  # Every step costs the same.
        sizes = [size * (64 if setting.gpu else 1) for size in _PEER_BATCHES[surrogate]]
        peers = {
            size: isolated(time_peer, setting, surrogate, "MuMoDIG", size, {"steps": steps})
            for size in sizes
        }
        size, peer = fastest(peers)
        line(f"torchattack, {steps} steps, batch {size} (the best of {sizes})", peer, peer)

        variants: dict[str, tuple[dict[str, Any], float | None]] = {
            "float32": ({"bf16": False}, 1.3 if surrogate == RESNET and not setting.gpu else None)
        }
        if setting.bf16:
            variants["bf16"] = ({}, 3 if setting.gpu else None)
        if setting.compile:
            variants["compiled"] = ({"compile": True}, 3)
        ours, count = partial(isolated, time_ours, setting, surrogate), 128 if setting.gpu else 4
        for label, (options, target) in variants.items():
            timing = ours("mumodig", count, options | {"steps": steps})
            line(f"mumodig, {label}", timing, peer, target)
        if surrogate == RESNET:
            count = 128 if setting.gpu else 8  # The command line's batches.
            fast = ours("spillover-fast", count, {"bf16": False})
            line("spillover-fast, float32", fast, peer, 12)
            if setting.bf16:
                line("spillover-fast, bf16", ours("spillover-fast", count, {}), peer)
            line("spillover-plus", ours("spillover-plus", count, {}), peer)


def rivals(setting: Setting) -> None:
    heading("Other attacks: ours, at its default precision", "s/image")
    for name, (theirs, options) in RIVALS.items():
        surrogate = VIT if name in ("pnapo", "tgr") else RESNET
        costly = name not in ("mim", "dim", "tim", "naa", "sgm", "bpa", "bfa", "ilpd")
        steps = {"steps": 2 if costly else 10}
        count = (32 if name in ("mig", "bsr") else 256) if setting.gpu else (2 if costly else 4)
        peer = isolated(time_peer, setting, surrogate, theirs, count, options | steps)
        ours = isolated(time_ours, setting, surrogate, name, count, steps)
        beside = f"{theirs}: {peer.seconds:.3g} s, {peer.gibibytes:.1f} GiB"
        line(f"{name}, {steps['steps']} steps ({beside})", ours, peer, 1)


def time_peer(
    setting: Setting, surrogate: str, name: str, count: int, options: dict[str, Any]
) -> Timing:
    model, images, labels = _problem(setting, surrogate, count)

    def normalize(x: Tensor) -> Tensor:
        return (x - model.mean) / model.std

    warnings.filterwarnings("ignore", "Using a non-full backward hook")
    model.requires_grad_(name in ("NAA", "BFA"))  # Frozen weights save work, but these need them.
    attack = getattr(torchattack, name)(
        model.network, normalize=normalize, device=setting.device, eps=16 / 255, **options
    )
    return _time(setting, attack, images, labels)


def time_ours(
    setting: Setting, surrogate: str, name: str, count: int, options: dict[str, Any]
) -> Timing:
    model, images, labels = _problem(setting, surrogate, count)
    return _time(setting, create_attack(name, model, **options), images, labels)


def _time(setting: Setting, attack: Any, images: Tensor, labels: Tensor) -> Timing:
    lengths = iter([attack.steps if setting.gpu else 1, attack.steps])  # One step warms a CPU.

    def run() -> None:
        attack.steps = next(lengths)
        attack(images, labels)

    return measure(run, len(images), setting.device, rounds=1)


def _problem(setting: Setting, surrogate: str, count: int) -> tuple[Classifier, Tensor, Tensor]:
    model = Classifier.wrap(create_classifier(surrogate, setting.pretrained)).to(setting.device)
    images = torch.rand(count, 3, *(model.size or ()), device=setting.device)
    return model, images, torch.randint(1000, (count,), device=setting.device)
