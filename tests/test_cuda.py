"""Each command on a GPU, at its default precision."""

import copy

import pytest
import torch

from spillover import MuMoDIG
from spillover.precision import strict_float32
from tests.commands import events, report, run, run_in_new_process
from tests.stand_ins import random_images

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

ON_GPU = ("--trainer.accelerator", "cuda", "--trainer.devices", 1, "--trainer.precision", "null")


def test_written_files_score_as_they_do_on_a_cpu(flags):
    defended = (*flags, "--model.defenses", "[jpeg]")
    run("predict", *flags, *ON_GPU, "--output", "files")
    run("test", *defended, *ON_GPU, "--data.adversarial", "files", "--output", "gpu")
    run("test", *defended, "--data.adversarial", "files", "--output", "cpu")
    assert report("gpu")["results"] == report("cpu")["results"]
    assert report("gpu")["max_linf"] == 16


def test_dual_flow_trains_and_samples(flow_flags):
    run("fit", *flow_flags, *ON_GPU, "--output", "fit")
    run("test", *flow_flags, *ON_GPU, "--ckpt_path", "fit/checkpoints/last.ckpt", "--output", "out")
    assert report("out")["max_linf"] == 16


@pytest.mark.parametrize("compiled", [False, True])
def test_the_tuned_surrogate_has_the_originals_gradient(surrogate, compiled):
    tuned = MuMoDIG(surrogate, compile=compiled).surrogate
    images, gradients = random_images(4).cuda().requires_grad_(), []
    for model in (copy.deepcopy(surrogate), tuned):
        with strict_float32(images.device):
            gradients += torch.autograd.grad(model.cuda()(images)[:, 0].sum(), images)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("strategy", ["auto", "ddp"])
def test_compiled_training_follows_uncompiled_training(flow_flags, strategy, monkeypatch):
    # In full float32, and slowly: the clip and Adam turn rounding into other trajectories.
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    common = (*flow_flags, *ON_GPU, "--trainer.precision", "32-true", "--trainer.max_steps", 12)
    common += ("--model.learning_rate", 1e-4, "--trainer.strategy", strategy)
    for compiled in ("false", "true"):
        run_in_new_process("fit", *common, "--model.compile", compiled, "--output", compiled)
    for tag, tolerance in (("train/loss", 1e-3), ("train/gradient_norm", 0.05)):
        plain, found = ([e.value for e in events(name).Scalars(tag)] for name in ("false", "true"))
        assert len(plain) == 6
        assert found == pytest.approx(plain, rel=tolerance)
