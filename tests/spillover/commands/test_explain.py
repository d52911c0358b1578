from pathlib import Path

import numpy as np
from PIL import Image

from tests.commands import refusal, run


def test_the_three_pictures_are_drawn(dataset, surrogate_name, victim_name):
    models = ("--surrogate", surrogate_name, "--victim", victim_name, "--data.root", dataset)
    run(
        "explain",
        *models,
        "--data.limit",
        "1",
        "--attacks",
        "[{name: mig, steps: 1}]",
        "--output",
        "out",
    )
    assert sorted(p.stem for p in Path("out").glob("*.png")) == [
        "attribution",
        "baselines",
        "similarity",
    ]
    assert all(len(np.unique(Image.open(path))) > 100 for path in Path("out").glob("*.png"))
    assert "1 to 16" in refusal("explain", *models, "--data.limit", "500")
