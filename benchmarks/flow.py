"""Dual-Flow at Stable Diffusion 1.5's size beside the plain loop, always on random weights."""

from contextlib import redirect_stdout
from functools import partial
from tempfile import mkdtemp
from typing import Any

import torch
from lightning.pytorch.callbacks import LambdaCallback
from torchvision.utils import save_image

from benchmarks import random_models
from benchmarks.plain_flow import PlainFlow
from benchmarks.timing import Setting, Timing, from_moments, heading, isolated, line, measure, now
from cli import lightning_parts
from spillover import DualFlow, load_classifier
from spillover.budget import to_levels
from spillover.commands.runs import Fit
from spillover.flow import Recipe
from spillover.precision import autocast
from spillover.runs.starting import PAPER_TARGETS

UPDATES = Recipe.steps


def training(setting: Setting) -> None:
    isolated(save_inputs, setting)
    heading(f"Dual-Flow training, {_describe(setting)}", "s/update")
    plain = isolated(time_plain_training, setting)
    line("plain diffusers + peft loop", plain, plain)
    tiny = f"--model.autoencoder={setting.scratch / 'tiny'}"
    variants = {"fit": [], "fit, tiny autoencoder": [tiny]}
    if setting.gpu:
        variants["fit, gradient checkpointing"] = ["--model.gradient_checkpointing=true"]
    if setting.compile:
        variants["fit, compiled"] = ["--model.compile=true"]
        variants["fit, compiled, tiny autoencoder"] = ["--model.compile=true", tiny]
    for name, flags in variants.items():
        line(name, isolated(time_fit, setting, flags), plain, 2 if "compiled" in name else None)


def generation(setting: Setting) -> None:
    isolated(save_inputs, setting)
    heading(f"Dual-Flow for eight targets, {_describe(setting)}", "s/image")
    plain = isolated(time_plain_generation, setting)
    line("plain diffusers + peft loop", plain, plain)
    line("DualFlow.sample", isolated(time_generation, setting), plain, 2)


def save_inputs(setting: Setting) -> None:
    folder = setting.scratch
    if not (folder / "sd").exists():
        with setting.device:
            random_models.save_stable_diffusion(folder / "sd")
        random_models.save_tiny_autoencoder(folder / "tiny")
        random_models.save_classifier(folder / "resnet152", "resnet152.tv_in1k")
        (folder / "images").mkdir()
        for number, image in enumerate(torch.rand(64, 3, 224, 224)):
            save_image(image, folder / "images" / f"{number}.jpg")


def time_plain_training(setting: Setting) -> Timing:
    flow, surrogate = _plain_flow(setting), load_classifier(_surrogate(setting)).to(setting.device)
    batch = partial(flow.train_batch, _images(setting), surrogate, flow.optimizer())
    return measure(batch, UPDATES, setting.device, *_rounds_and_warm_ups(setting))


def time_fit(setting: Setting, flags: list[str]) -> Timing:
    """The real command, with its loading of images, logging and checks."""
    rounds, warm_ups = _rounds_and_warm_ups(setting)
    moments = []

    def tick(*_: Any) -> None:
        moments.append(now(setting.device))

    count, resolution = _batch_and_resolution(setting)
    run = Fit(
        lightning_parts(),
        [
            *(
                "--config=dualflow.yaml",
                "--model.check_round_trip=false",
                "--model.compile=false",
                f"--model.backbone={setting.scratch / 'sd'}",
            ),
            *(f"--model.surrogate={_surrogate(setting)}", "--model.victims=[]"),
            *(f"--model.resolution={resolution}", f"--data.batch_size={count}"),
            *(f"--data.root={setting.scratch / 'images'}", "--data.val_limit=0"),
            *(f"--trainer.max_steps={UPDATES * (rounds + warm_ups)}", "--trainer.precision=null"),
            *(f"--trainer.accelerator={setting.device.type}", "--trainer.devices=1"),
            *(
                "--trainer.enable_progress_bar=false",
                f"--output={mkdtemp(dir=setting.scratch)}",
                *flags,
            ),
        ],
    )
    clock = LambdaCallback(on_train_start=tick, on_train_batch_end=tick)
    run.trainer.callbacks.append(clock)  # type: ignore[attr-defined]
    with redirect_stdout(None):
        run.execute()
    return from_moments(moments, warm_ups, UPDATES, setting.device)


def time_plain_generation(setting: Setting) -> Timing:
    flow, images = _plain_flow(setting), _images(setting)

    def generate() -> object:
        return [flow.generate(images, condition) for condition in range(len(PAPER_TARGETS))]

    return measure(generate, len(images), setting.device, rounds=1, warm_ups=setting.gpu)


def time_generation(setting: Setting) -> Timing:
    flow, levels = DualFlow(_recipe(setting)), to_levels(_images(setting))
    if setting.bf16:
        flow.backbone.store_in_bf16()
    flow.to(setting.device)
    target_sets = [torch.full((len(levels),), target) for target in PAPER_TARGETS]

    def generate() -> object:
        with autocast(setting.device, setting.bf16):
            return [flow.budget.enforce(x, levels) for x in flow.sample(levels, target_sets)]

    return measure(generate, len(levels), setting.device, rounds=1, warm_ups=setting.gpu)


def _batch_and_resolution(setting: Setting) -> tuple[int, int]:
    """The preset's on a GPU, and what a CPU finishes in seconds."""
    return (8, 352) if setting.gpu else (1, 128)


def _describe(setting: Setting) -> str:
    return "batch {} at {} px".format(*_batch_and_resolution(setting))


def _rounds_and_warm_ups(setting: Setting) -> tuple[int, int]:
    return (3, 2) if setting.gpu else (1, 1)


def _recipe(setting: Setting) -> Recipe:
    targets = {target: f"class {target}" for target in PAPER_TARGETS}
    return Recipe(
        targets, str(setting.scratch / "sd"), resolution=_batch_and_resolution(setting)[1]
    )


def _plain_flow(setting: Setting) -> PlainFlow:
    dtype = torch.bfloat16 if setting.bf16 else torch.float32
    return PlainFlow(_recipe(setting), setting.device, dtype)


def _surrogate(setting: Setting) -> str:
    return f"local-dir:{setting.scratch / 'resnet152'}"


def _images(setting: Setting) -> torch.Tensor:
    return torch.rand(_batch_and_resolution(setting)[0], 3, 224, 224, device=setting.device)
