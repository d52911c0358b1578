"""MuMoDIG's throughput beside torchattack's, at the paper's settings: 70 gradients an image."""

import time
from collections.abc import Callable
from functools import partial

import timm
import torch
import torchattack
from jsonargparse import auto_cli
from torch import Tensor

from spillover import Classifier, MuMoDIG
from spillover.precision import has_native_bf16

TARGET = 1.3  # Times the peer's throughput, both in float32.


def main(
    surrogate: str = "resnet18.tv_in1k",
    pretrained: bool = False,
    images: int = 8,
    peer_batch_sizes: tuple[int, ...] = (4, 8),
    rounds: int = 3,
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
) -> None:
    """Attack random pixels, and print each contender's time and its ratio to the peer's.

    Args:
        surrogate: A timm model.
        pretrained: Download its weights, instead of using random ones.
        images: How many images each contender attacks in a round.
        peer_batch_sizes: The peer is judged at the best of these.
        rounds: Contenders take turns, and each keeps its best round.
        device: Where to run.
    """
    where = torch.device(device)
    model = Classifier.wrap(timm.create_model(surrogate, pretrained)).to(where)
    batch = torch.rand(images, 3, *(model.size or ()), device=where)
    labels = torch.randint(1000, (images,), device=where)
    peer = torchattack.MuMoDIG(model, device=where, eps=16 / 255)

    contenders: dict[str, Callable[[Tensor, Tensor], object]] = {
        f"torchattack, float32, batch {size}": partial(in_batches, peer, size)
        for size in peer_batch_sizes
    }
    peers = list(contenders)
    contenders["Spillover, float32"] = MuMoDIG(model, bf16=False)
    if has_native_bf16(where):
        contenders["Spillover, bf16 (the default here)"] = MuMoDIG(model)

    seconds = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, attack in contenders.items():
            started = time.perf_counter()
            attack(batch, labels)
            if where.type != "cpu":
                torch.accelerator.synchronize()
            seconds[name] = min(seconds[name], (time.perf_counter() - started) / images)

    best_peer = min(seconds[name] for name in peers)
    print(f"{surrogate} on {where}, {torch.get_num_threads()} threads")
    for name, taken in seconds.items():
        print(f"{name:36} {taken:7.3f} s/image {best_peer / taken:6.2f}×")
    met = best_peer / seconds["Spillover, float32"] >= TARGET
    print(f"Target, {TARGET}× in float32: {'met' if met else 'missed'}")


def in_batches(
    attack: Callable[[Tensor, Tensor], Tensor], size: int, images: Tensor, labels: Tensor
) -> list[Tensor]:
    return list(map(attack, images.split(size), labels.split(size)))


if __name__ == "__main__":
    auto_cli(main)
