"""Each command on a GPU, at its default precision."""

import copy

import pytest
import torch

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


def test_the_tuned_surrogate_has_the_originals_gradient(surrogate):
    images, gradients = random_images(4).cuda().requires_grad_(), []
    for model in (copy.deepcopy(surrogate), surrogate.for_gradients()):
        with strict_float32(images.device):
            gradients += torch.autograd.grad(model.cuda()(images)[:, 0].sum(), images)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("strategy", ["auto", "ddp"])
def test_compiled_training_follows_uncompiled_training(flow_flags, strategy):
    common = (*flow_flags, *ON_GPU, "--trainer.max_steps", 12, "--model.learning_rate", 1e-3)
    run("fit", *common, "--output", "plain")
    compiled = ("--model.compile", "true", "--trainer.strategy", strategy)
    run_in_new_process("fit", *common, *compiled, "--output", "compiled")
    for tag, tolerance in (("train/loss", 0.03), ("train/gradient_norm", 0.3)):
        curves = [[e.value for e in events(name).Scalars(tag)] for name in ("plain", "compiled")]
        assert len(curves[0]) == 6
        assert curves[1] == pytest.approx(curves[0], rel=tolerance)
