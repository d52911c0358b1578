import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.commands import REPOSITORY, refusal, report, run, run_in_new_process


def resolved(capsys, *arguments):
    with pytest.raises(SystemExit):
        run("fit", *arguments, "--print_config")
    return yaml.safe_load(capsys.readouterr().out)


def test_dualflow_yaml_is_the_papers_recipe(capsys):
    config = resolved(capsys, "--config", "dualflow.yaml")
    model = config["model"]["init_args"]
    assert (model["tau"], model["steps"], model["rank"], model["learning_rate"]) == (
        0.25,
        6,
        16,
        2.5e-5,
    )
    assert (len(model["targets"]), config["data"]["batch_size"]) == (8, 8)
    assert (config["trainer"]["max_steps"], config["trainer"]["precision"]) == (
        50_000,
        "bf16-mixed",
    )


def test_another_module_starts_from_its_own_defaults(capsys):
    model = resolved(capsys, "--model", "DualFlowModule")["model"]["init_args"]
    assert (model["surrogate"], model["victims"], len(model["targets"])) == (
        "Res-152",
        ["Res-152"],
        8,
    )


def test_a_shared_parent_does_not_undo_an_earlier_preset(capsys):
    config = resolved(capsys, "--config=dualflow-inception", "-c", "dualflow-single.yaml")
    model = config["model"]["init_args"]
    assert (model["surrogate"], model["learning_rate"]) == ("Inc-v3", 1e-5)
    assert (config["data"]["batch_size"], config["trainer"]["max_steps"]) == (4, 10_000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "mumodog.yaml"], "Did you mean 'mumodig.yaml'"),
        (["--model.epsilon", "0.0627"], "8-bit levels"),
        (["--model.epsilon", "abc"], "model.epsilon: Expected a <class 'float'>"),
        (["--data.rot", "x"], "--data.rot"),
        (["--model.attack", "fgsm"], "Unknown attack"),
        (["--model.attack", "mumodig", "--model.attack.steps", "0"], "steps must be"),
        (["--model.victims", "[resnet19]"], "Unknown model 'resnet19'"),
        (["--model.victims", "[]"], "no victims"),
        (["--model.targets", "[10]"], "outside 0 to 9"),
        (["--model.targets", "data"], "no targeted_label"),
        (["--data.root", "nowhere"], "nowhere does not exist"),
        (["--data.limit", "0"], "limit"),
        (["--data.root", "null"], "has class 243"),
        (["--trainer.precision", "bf16-true"], "precision"),
        (["--trainer.precision", "16-mixed"], "precision"),
        (["--trainer.precision", "16-true"], "precision"),
        (["--trainer.precision", "64-true"], "precision"),
        (["--ckpt_path", "last.ckpt"], "no weights"),
    ],
)
def test_mistakes_stop_the_run_before_it_writes_anything(flags, arguments, message):
    assert message in refusal("test", *flags, *arguments)
    assert not Path("runs").exists()


def test_models_with_other_classes_are_refused(flags, imagenet_model_name):
    assert "same classes" in refusal("test", *flags, "--model.victims", [imagenet_model_name])


def test_a_used_run_folder_is_left_alone(flags):
    run("test", *flags, "--model.attack.steps", "1", "--output", "out")
    before = report("out")
    assert "differs in: model settings" in refusal("test", *flags, "--output", "out")
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    assert "not an empty folder" in refusal("test", *flags, "--output", "mine")
    assert report("out") == before


def test_without_imagenet_fit_stops_at_once_in_one_line():
    (line,) = run_in_new_process(
        "fit", "--config", "dualflow.yaml", returncode=1
    ).stderr.splitlines()
    assert all(word in line for word in ("data/imagenet", "--data.root", "dualflow-cpu.yaml"))


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("spillover", {"lightning", "diffusers", "peft", "open_clip"}),
        ("spillover.commands", {"diffusers", "peft", "open_clip", "foolbox"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(module, absent):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY, text=True)
    assert not absent & set(loaded.split())
