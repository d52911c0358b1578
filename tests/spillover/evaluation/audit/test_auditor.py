import json
import shlex
from html import unescape
from pathlib import Path

import pytest
import torch
from scipy import optimize, special
from torch import nn

import spillover
from spillover.evaluation.audit.heads import fit_head
from tests.commands import probe, refusal, run, run_in_new_process, status, table
from tests.server import serving
from tests.stand_ins import random_images, save_image

NAMES = [f"<kind {i}>" for i in range(10)]
QUICK = [{"name": "mim", "steps": 3}]


@pytest.fixture(scope="module")
def photos(surrogate, tmp_path_factory):
    root, images = tmp_path_factory.mktemp("photos"), random_images(24)
    for i, label in enumerate(surrogate.predict(images).tolist()):
        save_image(root / NAMES[label] / f"{i}.png", images[i])
    return root


@pytest.fixture
def command(photos, surrogate_name, transformer_name):
    model = json.dumps({"model": surrogate_name, "classes": NAMES})
    public = (
        "--surrogates",
        [transformer_name],
        "--surrogates+",
        surrogate_name,
        "--attacks",
        json.dumps(QUICK),
    )
    return [
        "audit",
        "--model",
        model,
        "--data.root",
        photos,
        *public,
        "--epsilons",
        "[16,1,4]",
        "--trainer.precision",
        "32-true",
    ]


def stored(folder):
    return json.loads(Path(folder, "audit.json").read_text())


def test_an_audit_writes_its_figures_its_page_and_the_command_that_repeats_it(command, capsys):
    run(*command, "--defenses", "[jpeg]", "--output", "out")
    found, page = stored("out"), Path("out/report.html").read_text()
    assert (found["format"], found["n"], found["clean_accuracy"]) == (1, 24, 100)
    assert [one["epsilon"] for one in found["budgets"]] == [1, 4, 16]
    for setup in (found, *found["defenses"]):
        for threat in ("noise", "transfer", "white_box", "worst_case"):
            figures = [one[threat] for one in setup["budgets"]]
            assert figures == sorted(figures, reverse=True)
        assert all(
            one["worst_case"] <= min(one["noise"], one["transfer"], one["white_box"])
            for one in setup["budgets"]
        )
        assert (
            setup["budgets"][2]["white_box"]
            == 0
            <= setup["budgets"][2]["transfer"]
            < setup["budgets"][2]["noise"]
        )
    standing = [
        r
        for r in table("out/records.csv")
        if (r["threat"], r["defense"]) == ("transfer", "") and r["fell_at"] in ("", "16")
    ]
    assert 100 * len(standing) / 24 == found["budgets"][1]["transfer"]
    assert sum("own backbone" in note for note in found["notes"]) == 1
    sentence = found["summary"].partition(". ")[0]
    assert sentence in capsys.readouterr().out
    assert sentence in page
    assert "&lt;kind" in page
    assert "<kind" not in page
    run(
        *shlex.split(unescape(page.partition('"command">')[2].partition("</pre>")[0]))[1:],
        "--output",
        "again",
    )
    assert stored("again")["defenses"] == found["defenses"]


def test_require_is_a_gate_also_on_a_finished_audit(command, capsys):
    command += ["--data.limit", "8", "--output", "out"]
    assert status(*command, "--require", "{16: 50}") == 3
    assert "keeps 0.0%, and 50% is required" in capsys.readouterr().err
    run(*command, "--require", "{16: 0}")
    assert status(*command, "--require", "{16: 1}") == 3
    assert "not among" in refusal(*command, "--require", "{3: 50}")
    assert "in percent" in refusal(*command, "--require", "{4: 0.5}")


def test_a_service_has_the_transfer_figures_of_its_weights(command, surrogate):
    run(*command, "--output", "weights")
    with serving(lambda image: NAMES[int(surrogate.predict(image))]) as service:
        run(
            *command, "--model", json.dumps(service.spec), "--data.size", "32", "--output", "served"
        )
    for direct, served in zip(
        stored("weights")["budgets"], stored("served")["budgets"], strict=True
    ):
        assert (served["transfer"], served["noise"], served["white_box"]) == (
            direct["transfer"],
            direct["noise"],
            None,
        )
    assert "no proof of robustness" in stored("served")["summary"]


def test_a_stopped_audit_continues_on_two_processes(command):
    command += ["--data.batch_size", "1", "--data.limit", "5"]
    run(*command, "--output", "unbroken")
    assert status(*command, *probe("SignalAt", batch=1), "--output", "out") == 143
    run_in_new_process(
        *command, "--trainer.devices", "2", "--trainer.accelerator", "cpu", "--output", "out"
    )
    assert table("out/records.csv") == table("unbroken/records.csv")


class Masked(nn.Module):
    """The same answers as ever, with a gradient that is zero or points the wrong way."""

    def __init__(self, network, slope):
        super().__init__()
        self.network, self.slope = network, slope

    def forward(self, x):
        return self.network(x.detach() + self.slope * (x - x.detach()))


@pytest.mark.parametrize(("slope", "masked"), [(0, True), (-1, True), (1, False)])
def test_masked_gradients_are_caught(surrogate, slope, masked):
    model = surrogate.with_network(Masked(surrogate.network, slope))
    found = spillover.audit(
        model, random_images(16), epsilons=[2, 4, 8], surrogates=[surrogate], attacks=QUICK
    )
    assert (
        found.setups[0].masked_gradients == masked == any("masked" in note for note in found.notes)
    )
    assert found.budgets[2].worst_case < 30
    assert "victim's clean predictions" in repr(found)
    assert "<table>" in found._repr_html_()


def test_the_head_is_the_optimum_that_scipy_finds():
    torch.manual_seed(0)
    features, labels = torch.randn(30, 4).double(), torch.arange(30) % 3
    features = (features - features.mean(0)) / (features - features.mean(0)).square().mean().sqrt()

    def logits(flat):
        return features.numpy() @ flat[:12].reshape(3, 4).T + flat[12:]

    def loss(flat):
        return (
            -special.log_softmax(logits(flat), 1)[range(30), labels].sum()
            + (flat[:12] ** 2).sum() / 2
        )

    expected = special.softmax(logits(optimize.minimize(loss, [0.0] * 15).x), 1)
    moved = (5 * features + 2).float()
    found = fit_head(moved, labels, 3)(moved).softmax(1)
    torch.testing.assert_close(found, torch.tensor(expected).float(), atol=1e-3, rtol=0)


def test_an_added_attack_joins_the_default_and_the_report_gives_their_settings(
    photos, surrogate_name
):
    model = json.dumps({"model": surrogate_name, "classes": NAMES})
    run(
        *("audit", "--model", model, "--data.root", photos, "--data.limit", 8, "--output", "out"),
        *("--surrogates", [surrogate_name], "--attacks+", "mim", "--epsilons", "[16]"),
    )
    assert stored("out")["attacks"] == ["spillover-fast (steps 24)", "mim"]
    assert "spillover-fast (steps 24) and mim made" in Path("out/report.html").read_text()
