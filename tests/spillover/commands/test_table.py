import json
import shutil
from pathlib import Path

import pytest
import torch

from spillover import Classifier
from spillover.commands import store
from spillover.commands.table_spec import parse_table
from spillover.models.papers import PAPER_MODELS
from tests.commands import REPOSITORY, refusal, report, run, table
from tests.stand_ins import nrp_state, save_image

PRESETS = sorted(p.stem for p in (REPOSITORY / "configs/paper").glob("*") if "common" not in p.name)


@pytest.fixture
def launches(monkeypatch):
    """The stages of the runs that tables start."""
    stages, launch = [], store.launch
    monkeypatch.setattr(
        store, "launch", lambda stage, *rest: (stages.append(stage), launch(stage, *rest))
    )
    return stages


@pytest.fixture
def grid(dataset, surrogate_name, victim_name):
    return [
        *("table", "--models", json.dumps({"A": surrogate_name, "B|_": victim_name})),
        *("--surrogates", "[A]", "--victims", "[A,B|_]", "--attacks", "[mim,mumodig]"),
        *("--data.root", dataset, "--model.attack.steps", "2", "--trainer.precision", "32-true"),
    ]


def test_cells_are_those_of_single_runs(grid, flags):
    run(*grid, "--defenses", "[jpeg]")
    run(
        "test", *flags, "--model.attack.steps", "2", "--model.defenses", "[jpeg]", "--output", "one"
    )
    rows = [row for row in table("runs/tables/table.csv") if row["attack"] == "mumodig"]
    expected = [row["asr"] for row in report("one")["results"]]
    assert [row["column"] for row in rows] == ["A", "B|_", "A, jpeg", "B|_, jpeg", "Mean"]
    assert [float(row["asr"]) for row in rows] == [*expected, (expected[1] + expected[3]) / 2]
    assert r"| B\|_ |" in Path("runs/tables/table.md").read_text()
    assert r"& B$|$\_ &" in Path("runs/tables/table.tex").read_text()


def test_finished_work_is_reused_and_changed_work_is_not(grid, dataset, launches):
    def stages(*extra):
        launches.clear()
        run(*grid, "--data.root", "data", *extra)
        return launches

    shutil.copytree(dataset, "data")
    assert stages() == ["predict", "test"] * 2
    assert stages("--data.batch_size", "3") == []
    assert stages("--defenses", "[median]") == ["test"] * 2
    assert stages("--attacks", "[mim]", "--model.epsilon", "8") == ["predict", "test"]
    save_image(Path("data/images/3.png"), seed=99)
    assert stages("--attacks", "[mim]") == ["predict", "test"]


def test_each_victim_sees_each_clean_image_once(grid, monkeypatch):
    seen, predict = [], Classifier.predict
    monkeypatch.setattr(Classifier, "predict", lambda *a: (seen.extend(a[1]), predict(*a))[1])
    run(*grid, "--defenses", "[jpeg]")
    images, victims, versions, rows = 10, 2, 2, 2
    assert len(seen) == images * victims * versions * (1 + rows)


def test_a_per_target_method_takes_all_targets(grid):
    methods = {"M": {"per_target": True, "set": {"model.attack": "mim", "model.targets": "all"}}}
    run(*grid, "--attacks", "[M]", "--methods", json.dumps(methods), "--data.limit", "1")
    made = Path("runs/tables/sets").glob("*/adversarial/labels.csv")
    assert sorted(table(path)[0]["targeted_label"] for path in made) == list("0123456789")


def test_a_sweep_makes_a_row_for_each_value(grid):
    run(*grid, "--attacks", "[mim]", "--parameter", "model.epsilon", "--sweep", "[0,16]")
    own = {
        r["attack"]: float(r["asr"]) for r in table("runs/tables/table.csv") if r["column"] == "A"
    }
    assert own["mim, epsilon = 0"] == 0 < own["mim, epsilon = 16"]


def test_an_ensemble_is_a_surrogate(grid, surrogate_name, victim_name):
    models = {"A": surrogate_name, "B|_": victim_name, "Both": [surrogate_name, victim_name]}
    run(*grid, "--models", json.dumps(models), "--surrogates", "[Both]", "--attacks", "[mim]")
    assert [row["white_box"] for row in table("runs/tables/table.csv")] == ["True", "True"]


def test_several_processes_give_the_same_table(grid):
    settings = (*grid, "--attacks", "[mumodig]", "--save_images", "false")
    run(*settings, "--output", "one")
    run(*settings, "--output", "two", "--trainer.devices", "2", "--trainer.accelerator", "cpu")
    assert table("two/table.csv") == table("one/table.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--victims", "[A,RN-101]"], "Cannot load the model 'RN-101'"),
        (["--attacks", "[mim,pnapo]"], "PNA needs"),
        (["--attacks", "[mim,mumodog]"], "Unknown attack"),
        (["--defenses", "[nrp]"], "NRP.pth"),
        (["--model.rank", "4"], "No row of this table"),
        (["--model.victims", "[A]"], "takes --victims"),
        (["--sweep", "[1]"], "no parameter"),
    ],
)
def test_mistakes_stop_the_table_before_any_attack(grid, launches, arguments, message):
    assert message in refusal(*grid, *arguments)
    assert launches == []


def test_training_happens_once_or_not_at_all_with_given_weights(grid, dataset, launches):
    method = {"config": "c-gsp", "set": {"model.width": 8, "model.targets": [1, 2]}}
    settings = [*grid[:7], "--attacks", "[G]", "--methods", json.dumps({"G": method})]
    settings += ["--data.root", dataset, "--fit.data.root", dataset, "--fit.data.batch_size", "2"]
    for _ in range(2):
        run(*settings, "--fit.trainer.max_steps", "1")
    assert launches == ["fit", "predict", "test"]
    (weights,) = Path("runs/tables/weights").glob("*/generator.safetensors")
    run(*settings, "--weights", json.dumps({"A/G": str(weights)}), "--output", "given")
    assert launches[3:] == ["predict", "test"]
    assert table("given/table.csv") == table("runs/tables/table.csv")


def test_both_papers_are_covered():
    figures = ["dualflow-figure3", "dualflow-figure4", "mumodig-figure6", "mumodig-figure8"]
    tables = [f"{paper}-table{i}" for paper in ("dualflow", "mumodig") for i in range(1, 8)]
    assert sorted(figures + tables) == PRESETS


@pytest.mark.parametrize("preset", PRESETS)
def test_every_published_figure_has_a_cell(preset):
    spec, _ = parse_table(["--config", f"paper/{preset}"])
    rows = {(row.surrogate, row.name) for row in spec.rows()}
    for surrogate, figures in spec.paper.items():
        assert {(surrogate, name) for name in figures} <= rows
        assert {len(row) for row in figures.values()} == {len(spec.paper_columns)}
        assert set(spec.paper_columns) <= set(spec.columns())


@pytest.fixture(scope="module")
def shared_output(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_runs_on_stand_ins(
    preset,
    shared_output,
    dataset,
    surrogate_name,
    transformer_name,
    stable_diffusion,
    clip,
    monkeypatch,
):
    monkeypatch.setattr("spillover.defenses.nrp._BLOCKS", 1)
    Path("weights").mkdir()
    torch.save(nrp_state(blocks=1), "weights/NRP.pth")
    models = {
        name: transformer_name if name[:3] in ("ViT", "PiT") else surrogate_name
        for name in PAPER_MODELS
    }
    spec, _ = parse_table(["--config", f"paper/{preset}"])
    methods = {name: spec.method(name) for name in spec.attacks}
    target = int(table(dataset / "labels.csv")[5]["label"])
    arguments = ["--models", json.dumps(models), "--data.root", dataset, "--data.limit", "1"]
    if any(method.config is None for method in methods.values()):
        arguments += ["--model.attack.steps", "1"]
    if preset.startswith("dualflow"):
        arguments += ["--model.targets", [target], "--model.backbone", stable_diffusion]
        arguments += ["--model.resolution", "32", "--model.steps", "1", "--fit.data.root", dataset]
        arguments += ["--fit.trainer.max_steps", "1", "--fit.data.batch_size", "2"]
    generators = [n for n, m in methods.items() if m.config and "dualflow" not in m.config]
    narrow = {
        name: {"set": {"model.width": 8, "model.text_encoder": clip}}
        for name in [*generators, "CGNC"]
    }
    Path("narrow.yaml").write_text(json.dumps({"methods": narrow if generators else {}}))
    configs = ("--config", f"paper/{preset}", "--config", "narrow.yaml", "--name", preset)
    run("table", *configs, *arguments, "--output", shared_output, "--trainer.precision", "32-true")

    cells = table(shared_output / f"{preset}.csv")
    assert {(c["surrogate"], c["attack"]) for c in cells} == {
        (r.surrogate, r.name) for r in spec.rows()
    }
    published = sum(len(row) for rows in spec.paper.values() for row in rows.values())
    assert sum(bool(c["paper_asr"]) for c in cells if c["column"] != "Mean") == published
    assert "not the paper's weights" in (shared_output / f"{preset}.md").read_text()
