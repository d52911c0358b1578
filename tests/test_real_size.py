"""`pytest -m slow -s`: the paper's preset on random weights at the real models' sizes."""

import os
import subprocess
import sys
import time

import pytest
import timm
import torch
from timm.models._hub import save_for_hf

from benchmarks.random_models import save_stable_diffusion
from spillover.flow import Recipe
from spillover.trained import TrainedWeights
from tests.commands import REPOSITORY, report
from tests.stand_ins import random_images, save_image


def measured(*arguments):
    started = time.perf_counter()
    all_cores = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [sys.executable, REPOSITORY / "cli.py", *map(str, arguments)]
    process = subprocess.Popen(command, env=all_cores)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, gibibytes = time.perf_counter() - started, usage.ru_maxrss / 2**20
    print(f"\n{arguments[0]}: {seconds:.0f} s, peak host memory {gibibytes:.1f} GiB")


@pytest.mark.slow
def test_one_batch_at_stable_diffusion_size(tmp_path):
    """One image on a CPU; the recipe's eight on a GPU."""
    count = 8 if torch.cuda.is_available() else 1
    for i, image in enumerate(random_images(count, side=224)):
        save_image(tmp_path / "images" / f"{i}.png", image)
    save_for_hf(timm.create_model("resnet152.tv_in1k"), "resnet152", safe_serialization=True)
    save_stable_diffusion("sd")
    settings = [
        *("--config", "dualflow.yaml", "--model.backbone", "sd", "--data.root", "images"),
        *("--model.surrogate", "local-dir:resnet152", "--model.victims", "[local-dir:resnet152]"),
        *("--data.batch_size", count, "--trainer.devices", 1, "--trainer.precision", "null"),
        *("--model.check_round_trip", "false", "--model.allow_chance", "true"),  # Random weights.
    ]
    measured("fit", *settings, "--trainer.max_steps", 6, "--output", "fit")
    weights = TrainedWeights.read("fit/checkpoints/last.ckpt", Recipe).weights
    # Rank 16 on the 128 attention projections of Stable Diffusion 1.5.
    assert sum(value.numel() for value in weights.values()) == 3_188_736
    assert all(value.any() and value.isfinite().all() for value in weights.values())
    measured("test", *settings, "--ckpt_path", "fit/checkpoints/last.ckpt", "--output", "test")
    assert (report("test")["max_linf"], len(report("test")["results"])) == (16, 9)
