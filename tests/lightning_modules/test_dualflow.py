import shlex
import shutil
import signal
from pathlib import Path

import pytest
import torch

from spillover import DualFlow
from spillover.flow import Recipe
from spillover.trained import TrainedWeights
from tests.commands import events, probe, refusal, report, run, run_in_new_process, table
from tests.stand_ins import random_images, read_levels, save_tiny_autoencoder

LAST = "checkpoints/last.ckpt"


def weights(folder):
    return TrainedWeights.read(Path(folder, LAST), Recipe).weights


@pytest.fixture(scope="module")
def trained(flow_flags, tmp_path_factory):
    """Two batches of two updates, in bf16 as the preset has it."""
    folder = tmp_path_factory.mktemp("trained")
    settings = ("--trainer.val_check_interval", "2", "--trainer.precision", "bf16-mixed")
    run("fit", *flow_flags, *settings, "--output", folder)
    return folder


def test_the_checkpoint_holds_only_what_was_trained_in_float32(trained):
    checkpoint = torch.load(trained / LAST, weights_only=True)
    state, (optimizer,) = checkpoint["state_dict"], checkpoint["optimizer_states"]
    assert checkpoint["global_step"] == 4
    assert all("lora_" in name and value.any() for name, value in state.items())
    assert [entry["step"] for entry in optimizer["state"].values()] == [4] * len(state)
    moments = [entry["exp_avg"] for entry in optimizer["state"].values()]
    assert {value.dtype for value in [*state.values(), *moments]} == {torch.float32}
    torch.testing.assert_close(
        TrainedWeights.read(trained / "adapter.safetensors", Recipe).weights, state
    )


def test_tensorboard_shows_training_against_updates(trained, victim_name):
    logged = events(trained)
    for name in ("loss", "clipped_share", "gradient_norm", "images_per_second"):
        assert [event.step for event in logged.Scalars(f"train/{name}")] == [2, 4]
    by_timestep = [logged.Scalars(f"train_loss_by_timestep/{k}")[0].value for k in (1, 2)]
    assert sum(by_timestep) / 2 == pytest.approx(logged.Scalars("train/loss")[0].value)
    assert [event.step for event in logged.Scalars(f"val_asr/{victim_name}")] == [4]
    (grid,) = logged.Images("examples/clean_unclipped_clipped_perturbation")
    assert grid.width == (1 + 2 * 3) * 34 + 2


def test_a_new_process_scores_the_checkpoint_on_the_victims_asked_for(
    flow_flags, trained, victim_name
):
    choices = ("--model.victims", [victim_name], "--model.inputs", "[perturbation,unclipped]")
    run_in_new_process(
        "test", *flow_flags, *choices, "--ckpt_path", trained / LAST, "--output", "out"
    )
    rows = report("out")["results"]
    assert [(row["input"], row["target"], row["within_budget"]) for row in rows] == [
        (shown, target, shown == "adversarial")
        for shown in ("adversarial", "perturbation", "unclipped")
        for target in (None, 1, 2)
    ]
    assert {(row["victim"], row["n"]) for row in rows} == {(victim_name, 10)}
    assert rows[0]["asr"] == (rows[1]["asr"] + rows[2]["asr"]) / 2
    assert (report("out")["max_linf"], report("out")["black_box_mean"]) == (16, rows[0]["asr"])


def test_predict_writes_what_the_library_makes(trained):
    choices = ("--model.targets", "[2]", "--model.steps", "3", "--trainer.precision", "32-true")
    adapter = trained / "adapter.safetensors"
    run(
        "predict",
        "--config",
        trained / "config.yaml",
        *choices,
        "--ckpt_path",
        adapter,
        "--output",
        "out",
    )
    expected = DualFlow.load(trained / LAST)(random_images(10)[:2], 2, steps=3)[1]
    assert (
        read_levels("out/images/1.png") == (expected * 255).round().permute(1, 2, 0).numpy()
    ).all()
    assert {row["targeted_label"] for row in table("out/labels.csv")} == {"2"}


def test_white_box_means_the_surrogate_of_training(flow_flags, trained, victim_name):
    choices = ("--model.surrogate", victim_name, "--data.size", "32", "--model.steps", "1")
    run("test", *flow_flags, *choices, "--ckpt_path", trained / LAST, "--output", "out")
    assert [row["white_box"] for row in report("out")["results"]] == [True] * 3 + [False] * 3
    assert "Trained with steps 2; sampled with 1." in report("out")["notes"]


@pytest.mark.parametrize(
    ("stage", "arguments", "message"),
    [
        ("test", ["--model.rank", "4"], "rank 16, not 4"),
        ("test", ["--model.tau", "0.5"], "tau 0.25, not 0.5"),
        ("test", ["--model.targets", "[3]"], "targets 1, 2, not 3"),
        ("test", ["--ckpt_path", "null"], "no trained weights"),
        ("test", ["--model.backbone", "nowhere/at-all"], "Cannot load the backbone"),
        ("fit", ["--model.targets", "[2,1]"], "resumes only"),
        ("fit", ["--model.steps", "3"], "steps 2, not 3"),
        ("fit", ["--ckpt_path", "null", "--model.mask_share", "0.2"], "--model.weights"),
    ],
)
def test_weights_that_do_not_fit_are_refused(flow_flags, trained, stage, arguments, message):
    assert message in refusal(stage, *flow_flags, "--ckpt_path", trained / LAST, *arguments)


def test_two_processes_see_other_images_and_targets_and_keep_one_adapter(flow_flags):
    settings = ("--trainer.devices", "2", "--trainer.precision", "bf16-mixed", "--output", "out")
    extras = ("--trainer.val_check_interval", "1", "--model.gradient_checkpointing", "true")
    run_in_new_process("fit", *flow_flags, *settings, *extras, *probe("RecordRank"))
    first, second = (torch.load(f"rank-{rank}.pt") for rank in (0, 1))
    assert len(set(first["images"] + second["images"])) == 8
    assert first["text"] != second["text"]
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    torch.testing.assert_close(weights("out"), first["weights"], rtol=0, atol=0)
    assert all(value.any() for value in first["weights"].values())


def test_two_processes_share_the_batch_even_unevenly_and_train_like_one(flow_flags):
    # A small rate, since Adam turns rounding error in tiny gradients into whole steps.
    settings = (*flow_flags, "--model.learning_rate", "1e-5", "--data.batch_size", "null")
    settings += ("--data.total_batch_size", "3")
    run("fit", *settings, "--output", "one")
    run_in_new_process("fit", *settings, "--trainer.devices", "2", "--output", "two")
    for name in ("loss", "gradient_norm"):
        one, two = ([e.value for e in events(f).Scalars(f"train/{name}")] for f in ("one", "two"))
        assert two == pytest.approx(one, rel=1e-3)


def test_a_killed_run_resumes_mid_epoch_to_the_same_weights(flow_flags):
    # An epoch is five batches, so the save after update 14 is in the middle of the second.
    settings = [*flow_flags, "--trainer.max_steps", "24", "--checkpoint_every", "7"]
    settings += ["--data.num_workers", "1", "--model.variant", "cascading-sde"]
    run("fit", *settings, "--output", "unbroken")
    killed = ("--data.num_workers", "0", *probe("KillAt", update=18))
    run_in_new_process("fit", *settings, *killed, "--output", "out", returncode=-signal.SIGKILL)
    assert torch.load(f"out/{LAST}")["global_step"] == 14
    run("fit", *settings, "--output", "out")
    torch.testing.assert_close(weights("out"), weights("unbroken"), rtol=0, atol=0)


@pytest.mark.parametrize("pause", [4, 10])
def test_a_finished_run_extends_to_the_same_weights(flow_flags, pause):
    settings = (*flow_flags, "--trainer.val_check_interval", "2", "--trainer.max_steps")
    run("fit", *settings, 14, "--output", "unbroken")
    run("fit", *settings, pause, "--output", "first")
    run("fit", *settings, 14, "--ckpt_path", f"first/{LAST}", "--output", "second")
    torch.testing.assert_close(weights("second"), weights("unbroken"), rtol=0, atol=0)


def test_a_nan_loss_stops_the_run_and_spares_the_checkpoint(flow_flags):
    settings = ("--checkpoint_every", "1", *probe("NanAt", update=4), "--output", "out")
    assert "not finite at update 4" in refusal("fit", *flow_flags, *settings)
    assert torch.load(f"out/{LAST}")["global_step"] == 2
    assert all(value.isfinite().all() for value in weights("out").values())


def test_an_unreadable_image_is_counted_and_named(flow_flags, dataset, capsys):
    shutil.copytree(dataset, "data")
    Path("data/images/4.png").write_text("not an image")
    run("fit", *flow_flags, "--data.root", "data", "--trainer.max_steps", "20", "--output", "out")
    (line,) = Path("out/unreadable.txt").read_text().splitlines()
    assert "4.png" in line
    assert line in capsys.readouterr().out
    assert events("out").Scalars("train/unreadable_images")[-1].value == 1


def test_single_target_fine_tuning_starts_from_the_multi_target_weights(flow_flags, trained):
    overrides = [*flow_flags[2:], "--model.targets", "[2]", "--model.learning_rate", "1e-5"]
    start = ("--model.weights", trained / LAST, "--data.size", "96")
    run("fit", "--config", "dualflow-single.yaml", *overrides, *start, "--output", "out")
    assert TrainedWeights.read(f"out/{LAST}", Recipe).recipe.targets == {2: "class 2"}
    moved = max(
        (weights("out")[name] - value).abs().max() for name, value in weights(trained).items()
    )
    assert 0 < moved < 1e-4


def test_the_inception_preset_runs_at_299_pixels_on_a_velocity_model(
    flow_flags, stable_diffusion_2
):
    settings = ["--config", "dualflow-inception.yaml", *flow_flags[2:], "--data.size", "299"]
    settings += ["--model.backbone", stable_diffusion_2, "--model.variant", "random-sde"]
    run("fit", *settings, "--output", "fit")
    choices = ("--model.sampler", "ddpm", "--data.limit", "1", "--output", "out")
    run("test", *settings, "--ckpt_path", f"fit/{LAST}", *choices)
    assert (report("out")["data"]["size"], report("out")["max_linf"]) == ([299, 299], 16)


def test_a_tiny_autoencoder_travels_with_the_weights(flow_flags):
    tiny = ("--model.autoencoder", save_tiny_autoencoder("tiny"))
    run("fit", *flow_flags, *tiny, "--trainer.precision", "bf16-mixed", "--output", "fit")
    assert all(value.any() for value in weights("fit").values())
    assert type(DualFlow.load(f"fit/{LAST}").backbone.vae).__name__ == "AutoencoderTiny"
    assert "autoencoder tiny, not None" in refusal(
        "test", *flow_flags, "--ckpt_path", f"fit/{LAST}"
    )
    run("test", *flow_flags, *tiny, "--ckpt_path", f"fit/{LAST}", "--output", "out")
    assert report("out")["attack"]["autoencoder"] == "tiny"


def test_all_1000_classes_can_be_targets(flow_flags, imagenet_model_name):
    models = ("--model.surrogate", imagenet_model_name, "--model.victims", "[]")
    run("fit", *flow_flags, *models, "--model.targets", "all", "--output", "out")
    targets = TrainedWeights.read(f"out/{LAST}", Recipe).recipe.targets
    assert (len(targets), targets[150]) == (1000, "sea lion")


def test_the_cpu_preset_learns(flags, ddpm, clip):
    settings = ["--config", "dualflow-cpu.yaml", *flags, "--model.targets", "[1,2]"]
    settings += ["--model.backbone", ddpm, "--model.text_encoder", clip, "--model.epsilon", "32"]
    run("fit", *settings, "--trainer.max_steps", "120", "--output", "fit")
    losses = [event.value for event in events("fit").Scalars("train/loss")]
    assert sum(losses[-15:]) < 0.9 * sum(losses[:15])
    run("test", *settings, "--ckpt_path", f"fit/{LAST}", "--output", "out")
    assert 0 < report("out")["max_linf"] <= 32


def test_a_broken_round_trip_stops_before_the_first_update(flow_flags):
    """The stand-in's autoencoder has random weights."""
    message = refusal("fit", *flow_flags, "--model.check_round_trip", "true", "--output", "out")
    assert "PSNR of" in message
    assert not Path("out", LAST).exists()


def test_fit_says_what_it_does_and_how_to_score_it(flow_flags, dataset, capsys):
    run("fit", *flow_flags, "--output", "out")
    said = capsys.readouterr().out
    assert "outside the budget" in said
    assert "4/4" in said
    command = shlex.split(said.splitlines()[-1].partition("with: spillover ")[2])
    run(*command[:-1], dataset, "--output", "scored")
    assert report("scored")["attack"]["updates"] == 4


def test_a_pipeline_with_only_fp16_files_trains(flow_flags, stable_diffusion):
    for path in list(Path(shutil.copytree(stable_diffusion, "sd")).rglob("*.safetensors")):
        path.rename(path.with_suffix(".fp16.safetensors"))
    run("fit", *flow_flags, "--model.backbone", "sd", "--output", "out")
    assert all(value.any() for value in weights("out").values())


@pytest.mark.parametrize(
    "part", [("--model.view", "Warp"), ("--model.rules", "[shortcuts]"), ("--model.loss", "logit")]
)
def test_an_attacks_part_changes_training(flow_flags, part):
    norms = []
    for name, flags in (("plain", ()), ("changed", part)):
        run("fit", *flow_flags, *flags, "--trainer.max_steps", "2", "--output", name)
        norms.append(events(name).Scalars("train/gradient_norm")[0].value)
    assert norms[0] != pytest.approx(norms[1], rel=0.01)
