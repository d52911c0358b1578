"""Labels meet models by name. At ε = 0, success must equal the clean error of 0."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

from spillover import Classifier, InputError, create_attack, evaluate
from spillover.data.listing import Listing
from spillover.evaluation.task import Task
from spillover.models.classes import imagenet_names
from tests.commands import report, run, table
from tests.stand_ins import save_image

COLOURS = ("red", "green", "blue")


def brightest(order=COLOURS):
    """Names the brightest channel, with its outputs in this order."""
    linear = nn.Linear(3, len(order), bias=False)
    linear.weight.data = torch.tensor(
        [[float(name == colour) for colour in COLOURS] for name in order]
    )
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), linear)


def model(order=COLOURS, named=True):
    return Classifier(
        brightest(order), size=(8, 8), name="/".join(order), classes=order if named else None
    )


def folders(root, names):
    for name in names:
        for number in range(4):
            pixel = torch.tensor(
                [0.52 if name.lower() == colour else 0.5 - number / 255 for colour in COLOURS]
            )
            save_image(Path(root, name, f"{number}.png"), pixel.view(3, 1, 1).expand(3, 8, 8))
    return root


def test_models_in_any_order_of_classes_are_all_right():
    victims = [
        model(),
        model(("blue", "violet", "red", "green")),
        model(sorted(COLOURS), named=False),
    ]
    found = evaluate(
        create_attack("fgsm", model(), epsilon=0),
        victims,
        folders("data", ("red", "Blue", "green")),
    )
    assert [(row.clean_accuracy, row.asr) for row in found.results] == [(100, 0)] * 3


def test_a_missing_folder_shifts_nothing():
    folders("data/train", COLOURS)
    folders("data/valid", ("green", "red"))
    nameless = model(sorted(COLOURS), named=False)
    for surrogate, root in ((nameless, "data"), (model(), folders("alone", ("green", "red")))):
        assert (
            evaluate(create_attack("fgsm", surrogate, epsilon=0), surrogate, root).results[0].asr
            == 0
        )
    with pytest.raises(InputError, match=r"2 classes are green, red.*3 classes without names"):
        evaluate(create_attack("fgsm", nameless), nameless, "alone")


def test_a_mismatch_is_refused_with_both_lists(imagenet_model_name):
    root = folders("data", COLOURS)
    with pytest.raises(InputError, match=r"blue, green, red.*tench, goldfish.*audit"):
        evaluate("fgsm", model(), root, surrogate=imagenet_model_name)
    with pytest.raises(InputError, match=r"lacks blue.*red, green, violet"):
        evaluate(create_attack("fgsm", model()), model(("red", "green", "violet")), root)


def test_synsets_are_imagenets_indices_unless_the_model_has_only_those():
    listing = Listing(
        "class folders", Path(), ["a", "b"], [0, 1], classes=("n01443537", "n15075141")
    )
    whole, own = (Classifier(nn.Sequential(nn.Flatten(), nn.Linear(192, n))) for n in (1000, 2))
    assert Task(listing, whole, None, (8, 8)).numbers([0, 1]) == [1, 999]
    assert Task(listing, whole, None, (8, 8)).names == imagenet_names()
    assert Task(listing, own, None, (8, 8)).numbers([0, 1]) == [0, 1]


def test_numbered_folders_are_names_to_a_model_that_has_them():
    listing = Listing("class folders", Path(), ["a", "b"], [10, 2])
    trained = Classifier(brightest(), classes=["1", "10", "2"])
    assert Task(listing, trained, None, (8, 8)).numbers([10, 2]) == [1, 2]


def test_names_go_through_targets_records_reports_and_saved_files():
    def spec(order):
        own = {"class_path": f"{__name__}.brightest", "init_args": {"order": order}, "size": 8}
        return own | {"classes": order, "name": order[0]}

    data = (
        "--data.root",
        folders("data", COLOURS),
        "--model.victims",
        json.dumps([spec(COLOURS[::-1])]),
    )
    attack = (
        "--model.surrogate",
        json.dumps(spec(COLOURS)),
        "--model.attack",
        "fgsm",
        "--model.targets",
        "[blue]",
    )
    run("predict", *data, *attack, "--output", "files")
    assert [(row["class"], row["source"]) for row in table("files/labels.csv")][4] == (
        "green",
        "green/0.png",
    )
    run("test", *data, "--data.adversarial", "files", "--output", "out")
    assert report("out")["results"][0]["asr"] == 100
    last = table("out/records.csv")[-1]
    assert (last["label_name"], last["clean_prediction_name"], last["prediction_name"]) == (
        "red",
        "red",
        "blue",
    )
    assert "green → blue" in Path("out/report.html").read_text()
