"""Our APGD beside torchattacks', on an ordinary model and on one that is adversarially
trained here.

torchattacks pins an old `requests`, so install it with `pip install --no-deps torchattacks==3.5.1`.
"""

import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
import torchattacks
from jsonargparse import auto_cli
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor, nn
from torchvision.transforms.functional import to_tensor

from spillover import Classifier, create_attack, load_classifier
from spillover.budget import from_levels, to_levels
from spillover.data.image_set import ImageSet

_SIDE, _TRAINING_EPSILON = 32, 8


def main(images: Path | None = None, count: int = 32, digits: int = 500, seed: int = 0) -> None:
    """Print the accuracy that each attack leaves, and its time. All run in float32.

    Args:
        images: ImageNet images for ResNet-18, as for --data.root; by default the sample.
        count: How many of them to attack.
        digits: How many drawn digits to attack on the trained model.
        seed: It decides those digits and that model.
    """
    torch.manual_seed(seed)
    robust, test = train_robustly(), draw_digits(digits)
    for epsilon in (4, 8, 16):
        compare("Adversarially trained", robust, *test, epsilon, batch_size=500)
    photos = ImageSet.open(images, limit=count)
    batch = next(photos.batches((224, 224), count))
    for epsilon in (1, 2):
        compare(
            "ResNet-18",
            load_classifier("RN-18"),
            from_levels(batch.clean),
            batch.label,
            epsilon,
            batch_size=8,
        )


def compare(
    name: str, model: Classifier, images: Tensor, labels: Tensor, epsilon: int, batch_size: int
) -> None:
    settings = {"eps": epsilon / 255, "steps": 100}
    cross_entropy = torchattacks.APGD(model, **settings)
    targeted = torchattacks.APGDT(model, **settings, n_classes=10)
    ours = create_attack("apgd", model, epsilon=epsilon, bf16=False, chunk_size=batch_size)

    def survivors(attack: Callable[[Tensor, Tensor], Tensor], rows: Tensor) -> tuple[Tensor, float]:
        started = time.perf_counter()
        parts = [attack(images[part], labels[part]) for part in rows.split(batch_size) if len(part)]
        seconds = time.perf_counter() - started
        # The peer's images are scored as they are, without rounding to 8 bits.
        return rows[model.predict(torch.cat(parts)) == labels[rows]] if parts else rows, seconds

    correct = (model.predict(images) == labels).nonzero()[:, 0]
    after_first, first_seconds = survivors(cross_entropy, correct)
    after_both, second_seconds = survivors(targeted, after_first)
    print(
        f"\n{name}, ε = {epsilon}: {100 * len(correct) / len(images):.1f}% of {len(images)} clean"
    )
    for label, (standing, seconds) in {
        "torchattacks' APGD": (after_first, first_seconds),
        "and then its APGDT": (after_both, first_seconds + second_seconds),
        "Spillover's apgd": survivors(ours, correct),
    }.items():
        print(f"  {label:22}{100 * len(standing) / len(images):6.1f}%{seconds:8.1f} s", flush=True)


def draw_digits(count: int) -> tuple[Tensor, Tensor]:
    """Digits of any size, slant and contrast on blotches, so that some are barely legible."""
    labels, masks = torch.randint(10, (count,)), []
    for label, (size, x, y, turn) in zip(
        labels.tolist(), torch.rand(count, 4).tolist(), strict=True
    ):
        mask, font = Image.new("L", (_SIDE, _SIDE)), ImageFont.load_default(20 + round(8 * size))
        ImageDraw.Draw(mask).text((12 + 8 * x, 13 + 6 * y), str(label), 255, font, "mm")
        masks.append(to_tensor(mask.rotate(40 * turn - 20, Image.Resampling.BILINEAR)))
    ground = F.interpolate(0.2 + 0.3 * torch.rand(count, 3, 4, 4), _SIDE, mode="bilinear")
    ink = 0.08 + 0.3 * torch.rand(count, 1, 1, 1)
    return from_levels(to_levels(ground + ink * torch.stack(masks))), labels


def train_robustly(epochs: int = 12) -> Classifier:
    """PGD training (Madry et al., 2018), with a budget that grows over the first half."""
    widths = ((3, 16), (16, 32), (32, 64))
    blocks = [(nn.Conv2d(*pair, 3, 2, 1), nn.GroupNorm(4, pair[1]), nn.ReLU()) for pair in widths]
    network = nn.Sequential(*(layer for block in blocks for layer in block), nn.Flatten())
    network.extend([nn.Linear(1024, 128), nn.ReLU(), nn.Linear(128, 10)])
    optimizer, (images, labels) = torch.optim.Adam(network.parameters(), 1e-3), draw_digits(6400)
    for epoch in range(epochs):
        radius = _TRAINING_EPSILON / 255 * min(1, 2 * epoch / epochs)
        for rows in torch.randperm(len(images)).split(64):
            change = radius * (2 * torch.rand_like(images[rows]) - 1)
            for _ in range(3):
                loss = F.cross_entropy(
                    network(images[rows] + change.requires_grad_()), labels[rows]
                )
                step = radius * 0.75 * torch.autograd.grad(loss, change)[0].sign()
                change = (change.detach() + step).clamp(-radius, radius)
            optimizer.zero_grad()
            F.cross_entropy(network(images[rows] + change), labels[rows]).backward()
            optimizer.step()
    return Classifier(network, size=(_SIDE, _SIDE))


if __name__ == "__main__":
    auto_cli(main)
