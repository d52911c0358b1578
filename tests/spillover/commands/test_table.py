import json
import shutil
from pathlib import Path
from statistics import mean, stdev

import pytest
import torch
from PIL import Image

from spillover import Classifier
from spillover.commands import runs
from spillover.commands.table_spec import parse_table
from spillover.models.papers import PAPER_MODELS
from tests.commands import REPOSITORY, probe, refusal, report, run, status, table
from tests.stand_ins import nrp_state, save_image

VARIANTS = {"A": {}, "B": {"shift": 0.5}, "C": {"squashed": True}, "D": {"bits": 3}}
PRESETS = sorted(p.stem for p in (REPOSITORY / "configs/paper").glob("*") if "common" not in p.name)


@pytest.fixture
def launches(monkeypatch):
    """The stages of the runs that tables start."""
    stages = []
    for kind in (runs.Evaluation, runs.Fit):
        monkeypatch.setattr(
            kind, "loop", lambda self, loop=kind.loop: (stages.append(self.command), loop(self))
        )
    return stages


def figures(folder):
    return [row | {"seconds": 0} for row in table(f"{folder}/table.csv")]


def parsed(preset):
    return parse_table(REPOSITORY / "configs", ["--config", f"paper/{preset}"])[0]


@pytest.fixture
def grid(dataset, surrogate_name, victim_name):
    return [
        *("table", "--models", json.dumps({"A": surrogate_name, "B|_": victim_name})),
        *("--surrogates", "[A]", "--victims", "[A,B|_]", "--attacks", "[mim,mumodig]"),
        *("--data.root", dataset, "--model.attack.steps", "2", "--trainer.precision", "32-true"),
        *("--model.allow_chance", "true"),
    ]


def test_cells_are_those_of_single_runs(grid, flags):
    run(*grid, "--defenses", "[jpeg]")
    run(
        "test", *flags, "--model.attack.steps", "2", "--model.defenses", "[jpeg]", "--output", "one"
    )
    rows = [row for row in table("runs/tables/table.csv") if row["attack"] == "mumodig"]
    expected = [row["asr"] for row in report("one")["results"]]
    assert [row["column"] for row in rows] == ["A", "B|_", "A, jpeg", "B|_, jpeg", "Mean"]
    assert [float(row["asr"]) for row in rows] == [*expected, report("one")["black_box_mean"]]
    assert r"| B\|\_ |" in Path("runs/tables/table.md").read_text()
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
    assert stages("--data.root", shutil.copytree("data", "moved", copy_function=shutil.copy)) == []
    next(Path("runs/tables/sets").glob("*/cells.json")).write_text('{"cut')
    assert stages() == []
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
    assert figures("two") == figures("one")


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
        (["--parameter", "model.epsilon"], "no values"),
        (["--baseline", "mumodog"], "Did you mean 'mumodig'"),
        (["--weights", "{A/nothing: w.pt}"], "no SURROGATE/METHOD"),
        (["--model.allow_chance", "false"], "where chance gives"),
    ],
)
def test_mistakes_stop_the_table_before_any_attack(grid, launches, arguments, message):
    assert message in refusal(*grid, *arguments)
    assert launches == []


def test_training_happens_once_or_not_at_all_with_given_weights(grid, dataset, launches):
    Path("bare.yaml").write_text("extends: c-gsp\nmodel: {class_path: GeneratorModule}")
    method = {
        "config": "bare.yaml",
        "set": {"model.width": 8, "model.epsilon": 64, "model.targets": [1, 2]},
    }
    settings = [*grid[:7], "--attacks", "[G]", "--methods", json.dumps({"G": method})]
    settings += ["--data.root", dataset, "--fit.data.root", dataset, "--fit.data.batch_size", "2"]
    settings += ["--model.allow_chance", "true"]
    for _ in range(2):
        run(*settings, "--fit.trainer.max_steps", "1")
    assert launches == ["fit", "predict", "test"]
    (weights,) = Path("runs/tables/weights").glob("*/generator.safetensors")
    run(*settings, "--weights", json.dumps({"A/G": str(weights)}), "--output", "given")
    assert launches[3:] == ["predict", "test"]
    assert figures("given") == figures("runs/tables")


def test_both_papers_are_covered():
    figures = ["dualflow-figure3", "dualflow-figure4", "mumodig-figure6", "mumodig-figure8"]
    tables = [f"{paper}-table{i}" for paper in ("dualflow", "mumodig") for i in range(1, 8)]
    assert sorted(figures + tables) == PRESETS


@pytest.mark.parametrize("preset", PRESETS)
def test_every_published_figure_has_a_cell(preset):
    spec = parsed(preset)
    rows = {(row.surrogate, row.name) for row in spec.rows()}
    assert bool(spec.paper) != (preset in ("mumodig-figure6", "mumodig-figure8"))
    assert rows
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
    spec = parsed(preset)
    methods = {name: spec.method(name) for name in spec.attacks}
    target = int(table(dataset / "labels.csv")[5]["label"])
    arguments = ["--models", json.dumps(models), "--data.root", dataset, "--data.limit", "1"]
    arguments += ["--model.allow_chance", "true"]
    if any(method.config is None for method in methods.values()):
        arguments += ["--model.attack.steps", "1"]
    if preset.startswith("dualflow"):
        arguments += ["--model.targets", [target], "--model.backbone", stable_diffusion]
        arguments += ["--model.resolution", "32", "--model.steps", "1", "--fit.data.root", dataset]
        arguments += ["--fit.trainer.max_steps", "1", "--fit.data.batch_size", "2"]
        arguments += ["--model.check_round_trip", "false"]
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


def test_victims_with_equal_parameters_each_get_their_own_figure(grid, flags):
    models = {
        name: {
            "class_path": "tests.probes.Variant",
            "init_args": arguments,
            "size": 32,
            "name": name,
        }
        for name, arguments in VARIANTS.items()
    }
    unlabelled = ("--data.root", flags[1] / "images", "--model.attack.steps", "2")
    run(
        *grid,
        *unlabelled,
        "--models",
        json.dumps(models),
        "--surrogates",
        "[A]",
        "--victims",
        list(models),
        "--attacks",
        "[mumodig]",
    )
    own = (
        "--model.surrogate",
        json.dumps(models["A"]),
        "--model.victims",
        json.dumps(list(models.values())),
    )
    run("test", *flags, *unlabelled, *own, "--output", "one")
    rows, cells = report("one")["results"], table("runs/tables/table.csv")[:-1]
    assert [float(cell["asr"]) for cell in cells] == [row["asr"] for row in rows]
    assert len({row["asr"] for row in rows}) > 1
    assert [row["white_box"] for row in rows] == [True, False, False, False]


def test_each_swept_value_goes_to_its_own_parameter():
    own = {"M": {"parameter": "model.attack.steps", "sweep": [20], "set": {"model.attack": "mim"}}}
    words = [
        "--attacks=[M]",
        f"--methods={json.dumps(own)}",
        "--parameter=model.epsilon",
        "--sweep=[4,8]",
    ]
    rows = parse_table(REPOSITORY / "configs", words)[0].rows()
    assert [row.swept for row in rows] == [
        {"model.attack.steps": 20, "model.epsilon": e} for e in (4, 8)
    ]


def test_table_3_leaves_resnet_18_out_of_its_cnns():
    assert parsed("mumodig-table3").columns()["CNNs"].victims == ["RN-101", "RNX-50", "DN-121"]


def test_a_trial_is_not_taken_for_the_table(grid):
    settings = (*grid, "--attacks", "[mim]", "--data.batch_size", "2")
    for trial, n in ((("--trainer.limit_test_batches", "1"), "2"), ((), "10")):
        run(*settings, *trial)
        assert {row["n"] for row in table("runs/tables/table.csv")} == {n}


def test_a_fair_table_has_one_budget_seeds_a_sweep_and_a_paired_test(grid, flags):
    fair = ("--gradients", "4", "--seeds", "2", "--parameter", "model.epsilon", "--sweep", "[2,16]")
    run(
        *grid,
        "--attacks",
        "[dim,tests.probes.Tinted]",
        *fair,
        "--baseline",
        "dim",
        "--save_images",
        "false",
    )
    rows = [row for row in table("runs/tables/table.csv") if row["column"] == "Mean"]
    assert [float(row["gradients"]) for row in rows] == [4] * 4
    assert all(float(row["seconds"]) > 0 for row in rows)
    rates = []
    for seed in (0, 1):
        run(
            "test",
            *flags,
            "--model.attack",
            "dim",
            "--model.attack.steps",
            "4",
            "--seed_everything",
            seed,
            "--output",
            f"{seed}x",
        )
        rates.append(report(f"{seed}x")["black_box_mean"])
    assert (float(rows[1]["asr"]), float(rows[1]["spread"])) == pytest.approx(
        (mean(rates), stdev(rates))
    )
    assert [row["gain"] for row in rows[:2]] == ["", ""]
    assert float(rows[3]["gain"]) == pytest.approx(float(rows[3]["asr"]) - float(rows[1]["asr"]))
    caption = Path("runs/tables/table.md").read_text()
    for said in (
        "ε = 2, 16",
        "untargeted",
        "10 images",
        "4 gradients",
        "model.attack.steps = 2",
        "Holm",
    ):
        assert said in caption
    assert Image.open("runs/tables/table.png").width == 900


def test_a_stopped_training_run_is_not_published(grid, dataset, capsys):
    method = {"config": "c-gsp", "set": {"model.width": 8, "model.targets": [1, 2]}}
    settings = [
        *grid[:7],
        *grid[-2:],
        "--attacks",
        "[G]",
        "--methods",
        json.dumps({"G": method}),
        "--data.root",
        dataset,
    ]
    settings += [
        "--fit.data.root",
        dataset,
        "--fit.data.batch_size",
        "2",
        "--fit.trainer.max_steps",
        "3",
    ]
    assert status(*settings, "--fit.trainer.callbacks", probe("SignalAt", batch=0)[1]) == 143
    assert not Path("runs/tables/table.csv").exists()
    run(*settings)
    (made,) = Path("runs/tables/sets").glob("*/adversarial/attack.json")
    assert json.loads(made.read_text())["origin"]["attack"]["updates"] == 3
