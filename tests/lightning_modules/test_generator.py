import math
import re
import shlex

import pytest
import torch

from spillover.generators import Generator, GeneratorRecipe
from spillover.models.probes import seeded
from spillover.trained import TrainedWeights
from tests.commands import refusal, report, run, run_in_new_process, table
from tests.stand_ins import random_images

LAST = "checkpoints/last.ckpt"


@pytest.fixture
def small(flags, clip):
    sizes = ("--model.width", "8", "--data.batch_size", "3", "--trainer.max_steps", "4")
    return [*flags, *sizes, "--model.text_encoder", clip, "--model.targets", "[1,2]"]


def weights(folder):
    return TrainedWeights.read(f"{folder}/{LAST}", GeneratorRecipe).weights


@pytest.mark.parametrize("method", ["cgnc", "c-gsp", "gap", "cd-ap", "ttp"])
def test_each_preset_trains_and_is_scored(small, dataset, method):
    settings = ["--config", method, *small, "--trainer.precision", "bf16-mixed"]
    if method not in ("cgnc", "c-gsp"):
        settings += ["--model.targets", [int(table(dataset / "labels.csv")[5]["label"])]]
    run("fit", *settings, "--output", "fit")
    run("test", *settings, "--ckpt_path", "fit/generator.safetensors", "--output", "out")
    assert report("out")["attack"]["name"] == method
    assert 0 < report("out")["max_linf"] <= 16
    trained = TrainedWeights.read(f"fit/{LAST}", GeneratorRecipe)
    with seeded(0, torch.device("cpu")):
        first = Generator(trained.recipe).trained_parameters()["decoder.2.weight"]
    # Four of Adam's steps, from the weights that the seed gives.
    assert 1e-4 < (trained.weights["decoder.2.weight"] - first).abs().max() < 2e-3


@pytest.mark.parametrize("preset", ["one-pass-cpu", "one-pass"])
def test_patterns_learn_their_targets_and_load_in_the_library(flags, surrogate, preset):
    settings = ["--config", preset, *flags, "--model.targets", "[1,2]", "--data.batch_size", "4"]
    # The stand-in's random features do not survive a warp.
    unwarped = ("--model.view", "Colour", "--trainer.max_steps", "12")
    run("fit", *settings, *unwarped, "--output", "fit")
    run("test", *settings, "--ckpt_path", "fit/generator.safetensors", "--output", "out")
    assert report("out")["max_linf"] == 16
    assert weights("fit")["patterns"].abs().amax((1, 2, 3)).tolist() == [1, 1]
    rate = torch.load(f"fit/{LAST}")["optimizer_states"][0]["param_groups"][0]["lr"]
    assert rate == pytest.approx(0.3 * (1 + math.cos(math.pi * 11 / 12)) / 2)

    generator, images = Generator.load("fit/generator.safetensors"), random_images(8)
    first, second = (surrogate.logits(generator(images, targets=target)) for target in (1, 2))
    assert ((first - second)[:, 1] > (first - second)[:, 2]).all()


def test_resuming_and_fine_tuning(small, flow_flags):
    run("fit", "--config", "cgnc", *small, "--output", "unbroken")
    run("fit", "--config", "cgnc", *small, "--trainer.max_steps", "2", "--output", "first")
    run("fit", "--config", "cgnc", *small, "--ckpt_path", f"first/{LAST}", "--output", "second")
    torch.testing.assert_close(weights("second"), weights("unbroken"), rtol=0, atol=0)
    single = ("--model.targets", "[2]", "--model.weights", f"second/{LAST}", "--data.size", "96")
    run("fit", "--config", "cgnc-single", *small, *single, "--output", "single")
    assert weights("single")["encoder.0.1.num_batches_tracked"] == 3 * (4 + 4)
    assert "holds generator weights" in refusal(
        "test", *flow_flags, "--ckpt_path", f"second/{LAST}"
    )


def test_two_processes_train_cgnc(small):
    run_in_new_process(
        "fit", "--config", "cgnc", *small, "--trainer.devices", "2", "--output", "out"
    )
    assert weights("out")["attention.2.leave.weight"].any()


def test_ttp_needs_images_of_its_target(small, dataset):
    absent = set(range(10)) - {int(row["label"]) for row in table(dataset / "labels.csv")}
    targets = ("--model.targets", [min(absent)])
    assert "there are none" in refusal("fit", "--config", "ttp", *small, *targets)


def test_fit_accounts_for_every_image_and_prints_the_command_that_scores_it(small, dataset, capsys):
    run("fit", "--config", "c-gsp", *small, "--output", "fit")
    printed = capsys.readouterr().out
    counts = re.search(r"Found (\d+) images.* Another (\d+) are for validation", printed).groups()
    assert sum(map(int, counts)) == len(table(dataset / "labels.csv"))
    words = shlex.split(re.search(r"Score it with: spillover (.*)", printed)[1])
    run(*words[: words.index("--data.root")], "--data.root", dataset, "--output", "out")
    assert report("out")["attack"]["name"] == "c-gsp"
