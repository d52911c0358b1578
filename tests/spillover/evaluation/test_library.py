from pathlib import Path

import pytest
import torch
import torchattack
from torch.utils.data import DataLoader, TensorDataset

from spillover import Generator, InputError, create_attack, evaluate
from spillover.generators import GeneratorRecipe
from tests.commands import report, run
from tests.stand_ins import random_images


def test_tensors_a_loader_a_folder_and_the_command_agree_and_no_file_is_written(
    surrogate, victim_name, dataset, flags
):
    images = random_images(10)
    labels, attack = (
        surrogate.predict(images),
        create_attack("mumodig", surrogate, steps=2, bf16=False),
    )
    pairs = TensorDataset(images, labels)
    given = [
        (images, labels),
        (images.numpy(), labels.tolist()),
        (pairs,),
        (DataLoader(pairs, 3),),
        (dataset,),
    ]
    found = [evaluate(attack, [surrogate, victim_name], *one, allow_chance=True) for one in given]
    assert not list(Path().iterdir())
    run("test", *flags, "--model.attack.steps", "2", "--output", "out")
    for one in found:
        assert [(row.asr, row.white_box) for row in one.results] == [
            (row["asr"], row["white_box"]) for row in report("out")["results"]
        ]
        assert one.gradients == 14


def test_results_show_as_a_table_with_names_as_text(surrogate):
    named = surrogate.with_network(surrogate.network, "<b>\x1b[2J")
    found = evaluate("fgsm", named, random_images(4), surrogate=surrogate, defenses=["jpeg"])
    assert "<table>" in found._repr_html_()
    assert "&lt;b&gt;" in found._repr_html_()
    assert "behind jpeg" in repr(found)
    assert "\x1b" not in repr(found)


def test_another_librarys_attack_is_held_to_the_budget(surrogate, dataset):
    peer = torchattack.FGSM(surrogate, device=torch.device("cpu"), eps=32 / 255)
    found = evaluate(peer, surrogate, dataset, surrogate=surrogate, epsilon=8)
    assert (found.max_linf, found.gradients, found.results[0].white_box) == (8, None, True)


def test_a_trained_network_is_scored_on_its_own_targets(surrogate, dataset):
    generator = Generator(GeneratorRecipe({3: "a", 5: "b"}, "pattern"))
    found = evaluate(generator, surrogate, dataset)
    assert [row.target for row in found.results] == [None, 3, 5]


def test_normalised_images_are_refused(surrogate):
    with pytest.raises(InputError, match="not normalised"):
        evaluate("fgsm", surrogate, DataLoader(4 * random_images(4) - 2), surrogate=surrogate)
