import json

import pytest

from lightning_modules.attack_spec import AttackSpec
from spillover import InputError
from spillover.attacks.views import OneOf, ResizePad, Rotate
from tests.commands import report, run


def test_a_full_specification_chooses_parts(flags, surrogate):
    views = [{"class_path": "Rotate", "init_args": {"degrees": 10}}, {"class_path": "ResizePad"}]
    spec = {
        "name": "spillover.MuMoDIG",
        "steps": 1,
        "view": {"class_path": "OneOf", "init_args": {"views": views}},
    }
    attack = AttackSpec(spec).build(surrogate, epsilon=8, seed=0, bf16=False)
    assert (attack.steps, attack.step_size) == (1, 8)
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
        ({"steps": 3}, "needs a name"),
        ({"name": "mumodig", "stepz": 3}, "stepz"),
        ({"name": "mumodig", "steps": "many"}, "steps"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        AttackSpec(spec)
