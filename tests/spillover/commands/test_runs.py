import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from cli import lightning_parts
from spillover.commands import runs
from spillover.evaluation.audit.auditor import SURROGATES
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
    assert (len(model["targets"]), config["data"]["total_batch_size"]) == (8, 8)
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
    assert (config["data"]["total_batch_size"], config["trainer"]["max_steps"]) == (4, 10_000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "mumodog.yaml"], "Did you mean 'mumodig.yaml'"),
        (["--model.epsilon", "0.0627"], "8-bit levels"),
        (["--model.epsilon", "abc"], "model.epsilon: Expected a <class 'float'>"),
        (["--data.rot", "x"], "--data.rot"),
        (["--model.attack", "fgms"], "Unknown attack"),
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
        (["--seed_everything", "-1"], "seed"),
        (["--model.defenses", "[median:999]"], "from 1 to 15"),
        (["--model.attack.steps", "1000000000"], "from 1 to 100,000"),
        (["--trainer.logger", "WandbLogger"], "wandb"),
        (["--trainer.default_root_dir", "elsewhere"], "--output"),
        (["--config", "{data: {limit: 1}, data: {size: 16}}"], "gives 'data' a second time"),
        (["--model.victims", "[{url: 'http://localhost/x?api_key=abc'}]"], "token_env"),
    ],
)
def test_mistakes_stop_the_run_before_it_writes_anything(flags, arguments, message):
    assert message in refusal("test", *flags, *arguments)
    assert not Path("runs").exists()


def test_a_label_file_with_only_its_header_has_no_images(flags):
    Path("labels.csv").write_text("filename,label\n")
    assert "no images" in refusal("test", *flags, "--data.root", "labels.csv")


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
        ("spillover.evaluation.library", {"lightning", "diffusers", "peft", "open_clip"}),
        ("spillover.commands.dispatch", {"diffusers", "peft", "open_clip", "foolbox"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(module, absent):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY, text=True)
    assert not absent & set(loaded.split())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--config", "mim.yaml", "--model.attack.steps", "2"], {"name": "mim", "steps": 2}),
        (["--model.attack.steps", "2", "--model.attack", "mim"], {"name": "mim", "steps": 2}),
        (["--config", "mumodig", "--model.attack.name", "sia"], {"name": "sia"}),
        (["--extends", "mim.yaml"], {"name": "mim"}),
        (["--config", "{extends: [mumodig, mim.yaml]}"], {"name": "mim"}),
    ],
)
def test_all_that_is_said_about_the_attack_is_applied(capsys, arguments, expected):
    Path("mim.yaml").write_text(
        "model: {class_path: MuMoDIGAttackModule, init_args: {attack: mim}}"
    )
    assert resolved(capsys, *arguments)["model"]["init_args"]["attack"] == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_is_read_as_any_editor_saves_it(capsys, encoding):
    Path("mine.yaml").write_bytes("data:\r\n  root: données\r\n".encode(encoding))
    assert resolved(capsys, "--config", "mine.yaml")["data"]["root"] == "données"
    Path("mine.yaml").write_text("# λ, μ\ndata: {root: 写真}", "utf-8")
    assert resolved(capsys, "--config", "mine.yaml")["data"]["root"] == "写真"
    Path("mine.yaml").write_text("")
    assert "is empty" in refusal("test", "--config", "mine.yaml")


def test_running_out_of_memory_is_one_line(flags, monkeypatch):
    monkeypatch.setattr(
        "spillover.attacks.Attack.perturb", lambda *_: torch.empty(2**60, dtype=torch.uint8)
    )
    assert "Out of memory" in refusal("test", *flags)


@pytest.mark.parametrize(("tasks", "devices", "fits"), [(1, 2, True), (2, 2, True), (4, 2, False)])
def test_a_slurm_job_gets_its_processes_or_is_refused(flags, monkeypatch, tasks, devices, fits):
    for name, value in {
        "NTASKS": tasks,
        "NTASKS_PER_NODE": tasks,
        "PROCID": 0,
        "LOCALID": 0,
        "NODEID": 0,
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    words = [*map(str, flags), f"--trainer.devices={devices}"]
    if fits:
        trainer = runs.Test(lightning_parts(), words).trainer
        assert (
            trainer.world_size,
            trainer.strategy.cluster_environment.creates_processes_externally,
        ) == (2, tasks > 1)
    else:
        assert "4 SLURM task(s)" in refusal("test", *words)


def test_a_plus_adds_to_the_audits_default_lists(capsys):
    with pytest.raises(SystemExit):
        run("audit", "--model=m", "--surrogates+=mine", "--epsilons+=3", "--print_config")
    model = yaml.safe_load(capsys.readouterr().out)["model"]
    assert model["surrogates"] == [*SURROGATES, "mine"]
    assert model["epsilons"] == [2, 4, 8, 16, 3]
