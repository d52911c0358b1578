"""Black-box success against seconds an image, for our attacks and torchattack's."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torchattack
from jsonargparse import auto_cli
from torch import Tensor

from benchmarks.timing import now
from cli import main as spillover
from spillover import create_attack, load_classifier
from spillover.budget import from_levels, to_levels
from spillover.data.decoding import read_image
from spillover.data.image_set import find_images
from spillover.evaluation.rates import wilson_interval
from spillover.reports.figures import drawing
from spillover.runs.images import write_png

OURS, PEERS = ("mumodig", "spillover-fast", "spillover-plus"), ("MuMoDIG", "BSR")


def main(images: str, output: Path = Path("runs/frontier"), batch_size: int = 4) -> None:
    """Attack ResNet-18, score the saved images on the default victims, and draw frontier.png.

    Args:
        images: Labelled images with distinct names, as for --data.root.
        output: Where the images, the test runs and the plot go.
        batch_size: Images in a call; raise it on a GPU.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    surrogate, listing = (
        load_classifier("RN-18").to(device),
        find_images(Path(images), "val"),
    )
    clean = from_levels(torch.stack([read_image(path, (224, 224))[0] for path in listing.paths]))
    batches = [t.to(device).split(batch_size) for t in (clean, torch.tensor(listing.labels))]

    contenders: dict[str, Callable[[], Callable[[Tensor, Tensor], Tensor]]] = {
        name: partial(create_attack, name, surrogate) for name in OURS
    }
    for name in PEERS:
        peer = partial(getattr(torchattack, name), surrogate, device=device, eps=16 / 255)
        contenders[f"torchattack {name}"] = peer

    points = {}
    for name, create in contenders.items():
        torch.manual_seed(0)
        attack, started, folder = create(), now(device), output / name.replace(" ", "-")
        adversarial = torch.cat([to_levels(attack(*batch)) for batch in zip(*batches, strict=True)])
        seconds = (now(device) - started) / len(clean)
        for path, levels in zip(listing.paths, adversarial, strict=True):
            write_png(folder / "images" / f"{path.stem}.png", levels)
        scoring = [f"--data.root={images}", f"--data.adversarial={folder}"]
        spillover(["test", *scoring, "--model.surrogate=RN-18", f"--output={folder}/test"])
        report = json.loads((folder / "test/results.json").read_bytes())
        points[name] = (seconds, report["black_box_mean"])
        print(f"{name}: {seconds:.3g} s an image, black-box mean {points[name][1]:.1f}", flush=True)
    plot(output / "frontier.png", points, len(clean))


def plot(path: Path, points: dict[str, tuple[float, float]], count: int) -> None:
    with drawing(path, 6.5, 3.8) as figure:
        axes = figure.subplots()
        for name, (seconds, success) in points.items():
            low, high = wilson_interval(success, count)
            style = {"color": "C0", "fmt": "o"} if name in OURS else {"color": "0.4", "fmt": "s"}
            axes.errorbar(seconds, success, [[success - low], [high - success]], **style)
            axes.annotate(name, (seconds, success), (7, -3), textcoords="offset points")
        times = [seconds for seconds, _ in points.values()]
        axes.set(xscale="log", xlim=(min(times) / 1.5, max(times) * 3), xlabel="Seconds an image")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(ylabel="Black-box mean success, %")
        axes.set_title(f"From ResNet-18, ε = 16: {count} images, with 95% intervals")
        axes.grid(alpha=0.3, which="both")


if __name__ == "__main__":
    auto_cli(main)
