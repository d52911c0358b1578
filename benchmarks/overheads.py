"""What a command costs besides its attack: starting, indexing, scoring, and more images."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import gaussian_blur, to_pil_image

from benchmarks import random_models
from benchmarks.attacks import RESNET, SWIN, time_ours
from benchmarks.timing import Setting, Timing, heading, host_peak, isolated, line, measure
from datamodules import ImageDataModule
from spillover import load_classifier
from spillover.models.classes import imagenet_synsets

_VICTIMS = (RESNET, "resnet50.a1_in1k", "densenet121", "vit_base_patch16_224", SWIN)
_DEFENSES = ("jpeg", "gaussian", "median")
_IMAGENET_CLASS = 1281  # Files.


class Command(NamedTuple):
    seconds: float
    gibibytes: float
    """Of the host's memory."""


def start_up(setting: Setting) -> None:
    print(f"\n{'Starting':66}{'seconds':>10}")
    for words in (
        ["--help"],
        ["test", "--help"],
        ["test", "--config", "mumodgi"],
        ["test", "--model.epsilom", "8"],
    ):
        print(f"  {'cli.py ' + ' '.join(words):64}{_run(*words, check=False).seconds:10.2f}")


def indexing(setting: Setting) -> None:
    root, image = setting.scratch / "imagenet", _photos(setting, 1) / "0.jpg"
    for synset in imagenet_synsets():
        (folder := root / synset).mkdir(parents=True)
        (first := folder / "0.JPEG").write_bytes(image.read_bytes())
        for number in range(1, _IMAGENET_CLASS):
            os.link(first, f"{folder}/{synset}_{number}.JPEG")
    heading(f"Indexing {1000 * _IMAGENET_CLASS:,} files", "seconds")
    peer = isolated(_time_image_folder, root)
    line("torchvision's ImageFolder", peer, peer)
    line("fit's data module", isolated(_time_indexing, root), peer)


def scoring(setting: Setting) -> None:
    count, victims = 256 if setting.gpu else 4, [_model(setting, name) for name in _VICTIMS]
    heading(f"Scoring {len(victims)} victims behind {len(_DEFENSES)} defences and none", "s/image")
    bare = isolated(_time_forward_passes, setting, victims, count)
    line("the victims' forward passes alone, clean and adversarial", bare, bare)
    images = _photos(setting, count)
    flags = [
        f"--data.adversarial={images}",
        "--model.epsilon=0",
        f"--model.defenses={json.dumps(_DEFENSES)}",
    ]
    line("test --data.adversarial", _time_test(setting, count, victims, *flags), bare)


def scale(setting: Setting) -> None:
    attack, count = ("mumodig", 256) if setting.gpu else ("spillover-fast", 4)
    heading(f"Whole commands, {attack}; GiB is the host's", "s/image")
    library = isolated(time_ours, setting, RESNET, attack, min(count, 128), {})
    line("the library's attack alone", library, library)
    flags, victims = [f"--model.attack={attack}"], [_model(setting, RESNET)]
    for images in (count, 10 * count):
        line(f"test, {images} images", _time_test(setting, images, victims, *flags), library)
    small, large = (_run("predict", *_flags(setting, n), *flags) for n in (count, 10 * count))
    each = (large.seconds - small.seconds) / (9 * count)
    writing = Timing(each, small.seconds - each * count, large.gibibytes)
    line(f"predict, {10 * count} images", writing, library)


def _time_image_folder(root: Path) -> Timing:
    return measure(lambda: ImageFolder(root), 1, torch.device("cpu"), rounds=1, warm_ups=0)


def _time_indexing(root: Path) -> Timing:
    data = ImageDataModule(str(root))
    return measure(lambda: data.setup("fit"), 1, torch.device("cpu"), rounds=1, warm_ups=0)


def _time_forward_passes(setting: Setting, victims: list[str], count: int) -> Timing:
    models = [load_classifier(victim).to(setting.device) for victim in victims]
    images = torch.rand(min(count, 128), 3, 224, 224, device=setting.device)
    timing = measure(lambda: [m.predict(images) for m in models], len(images), setting.device, 1)
    return timing._replace(seconds=timing.seconds * 2 * (1 + len(_DEFENSES)))


def _time_test(setting: Setting, count: int, victims: list[str], *flags: str) -> Timing:
    output = Path(mkdtemp(dir=setting.scratch))
    whole = _run(
        "test", *_flags(setting, count, output), f"--model.victims={json.dumps(victims)}", *flags
    )
    loop = json.loads((output / "results.json").read_bytes())["seconds"]
    return Timing(loop / count, whole.seconds - loop, whole.gibibytes)


def _flags(setting: Setting, count: int, output: Path | None = None) -> list[str]:
    return [
        f"--data.root={_photos(setting, count)}",
        f"--model.surrogate={_model(setting, RESNET)}",
        f"--trainer.accelerator={setting.device.type}",
        "--trainer.devices=1",
        "--model.compile=false",
        f"--output={output or mkdtemp(dir=setting.scratch)}",
    ]


def _model(setting: Setting, name: str) -> str:
    folder = setting.scratch / name
    if not folder.exists():
        random_models.save_classifier(folder, name, setting.pretrained)
    return f"local-dir:{folder}"


def _photos(setting: Setting, count: int) -> Path:
    """Copies of one JPEG that costs about as much to decode as a photo."""
    folder = setting.scratch / f"photos-{count}"
    if not folder.exists():
        folder.mkdir()
        to_pil_image(gaussian_blur(torch.rand(3, 224, 224), [3, 3])).save(folder / "0.jpg")
        for number in range(1, count):
            (folder / f"{number}.jpg").hardlink_to(folder / "0.jpg")
    return folder


def _run(*words: str, check: bool = True) -> Command:
    started = time.perf_counter()
    command = [sys.executable, str(Path(__file__).parents[1] / "cli.py"), *words]
    errors = None if check else subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
    _, status, usage = os.wait4(process.pid, 0)
    if check and status:
        raise subprocess.CalledProcessError(status, command)
    return Command(time.perf_counter() - started, host_peak(usage))
