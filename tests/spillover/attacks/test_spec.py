import json
import sys
from pathlib import Path

import pytest

from spillover import InputError
from spillover.attacks import METHODS
from spillover.attacks.spec import AttackSpec
from spillover.attacks.views import OneOf, ResizePad, Rotate
from tests.commands import REPOSITORY, report, run


def test_a_full_specification_chooses_parts(flags, surrogate):
    views = [{"class_path": "Rotate", "init_args": {"degrees": 10}}, {"class_path": "ResizePad"}]
    spec = {
        "name": "spillover.MuMoDIG",
        "steps": 1,
        "view": {"class_path": "OneOf", "init_args": {"views": views}},
    }
    attack = AttackSpec(spec).build(surrogate, epsilon=8, seed=0, bf16=False)
    assert (attack.steps, attack.budget.levels) == (1, 8)
    assert attack.estimator.view == OneOf([Rotate(10), ResizePad()])

    run("test", *flags, "--model.attack", json.dumps(spec), "--output", "first")
    run("test", "--config", "first/config.yaml", "--output", "again")
    assert report("first")["attack"]["view"]["class_path"] == "spillover.attacks.views.OneOf"
    assert report("again")["attack"] == report("first")["attack"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("mumodog", "Did you mean 'mumodig'"),
        ("no.such.Attack", "Cannot import"),
        ({"name": "mumodig", "stepz": 3}, "stepz"),
        ({"name": "mumodig", "steps": "many"}, "steps"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        AttackSpec(spec)


def test_a_name_on_the_command_line_replaces_the_presets_attack(flags):
    attack = (
        "--model.attack",
        "sia",
        "--model.attack.copies",
        "1",
        "--model.attack.rules",
        "[sgm]",
    )
    run("test", "--config", "mumodig.yaml", *flags, *attack, "--data.limit", "1", "--output", "out")
    found = report("out")["attack"]
    assert (found["name"], found["copies"], found["rules"]) == ("sia", 1, ["sgm"])


def test_rules_join_by_name_or_in_full(surrogate):
    spec = AttackSpec({"name": "MuMoDIG+SGM", "rules": [{"class_path": "BPA"}]})
    first, second = spec.describe()["rules"]
    assert (first, second["class_path"]) == ("sgm", "spillover.attacks.rules.BPA")
    assert AttackSpec(spec.describe()).describe() == spec.describe()


@pytest.mark.parametrize("name", METHODS)
def test_every_short_name_resolves_to_a_repeatable_specification(name):
    described = AttackSpec(name).describe()
    assert AttackSpec(described).describe() == described
    assert {"steps", "loss", "rules"} <= described.keys()


def test_the_manuals_own_attack_runs_by_class_path(flags, monkeypatch):
    page = (REPOSITORY / "docs/attacks.md").read_text().partition("## Your own")[2]
    Path("my_attack.py").write_text(page.split("```python")[1].partition("```")[0])
    monkeypatch.delitem(sys.modules, "my_attack", raising=False)
    run(
        "test",
        *flags,
        "--model.attack",
        "my_attack.Tinted",
        "--model.attack.steps",
        "2",
        "--output",
        "a",
    )
    view = ("--model.attack.view", "{class_path: my_attack.Tint, init_args: {strength: 0.1}}")
    run("test", *flags, *view, "--model.attack.steps", "1", "--output", "b")
    assert (report("a")["attack"]["steps"], report("a")["max_linf"]) == (2, 16)
    assert report("b")["attack"]["view"]["init_args"] == {"strength": 0.1}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mumodig", {"steps": 10, "transformations": 6}),
        ("sia", {"steps": 10, "copies": 7}),
        ("vmi", {"steps": 10, "neighbours": 6}),
        ("pgn", {"steps": 11, "neighbours": 3}),
        ("admix", {"steps": 14, "copies": 1, "scales": 5}),
        ("naa", {"steps": 40, "points": 30}),
        ("dim", {"steps": 70}),
        ("ilpd", {"steps": 70}),
        ("tests.probes.Tinted", {"steps": 10, "copies": 7}),
    ],
)
def test_a_budget_takes_fewer_samples_first_and_then_sets_the_steps(surrogate, name, settings):
    spec = AttackSpec({"name": name} | ({"layer": "layer2"} if name == "ilpd" else {}))
    assert settings.items() <= spec.held_to(70, surrogate).describe().items()


@pytest.mark.parametrize("name", ["ops", "pam", "mumoig", "decowa", "l2t", "si-dim", "su"])
def test_a_held_attack_uses_nearly_all_of_its_budget(surrogate, name):
    assert 60 <= AttackSpec(name).held_to(70, surrogate).build(surrogate).cost <= 70


def test_a_budget_that_no_step_fits_is_refused(surrogate):
    with pytest.raises(InputError, match="at least 2 gradients"):
        AttackSpec("su").held_to(1, surrogate)
