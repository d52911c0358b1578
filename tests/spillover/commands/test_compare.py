import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy import stats

from tests.commands import refusal, run, table
from tests.probes import SmallNetwork

MIM = ("--model.attack", "mim")


def test_runs_are_paired_on_the_pixels_that_they_share(flags, dataset, victim_name):
    shutil.copytree(dataset, "renamed")
    rows = table(dataset / "labels.csv")[:1:-1]  # Eight of them, in another order.
    for row in rows:
        Path("renamed/images", row["filename"]).rename(f"renamed/images/new-{row['filename']}")
    lines = [f"new-{row['filename']},{row['label']}" for row in rows]
    Path("renamed/labels.csv").write_text("\n".join(["filename,label", *lines]))
    run("test", *flags, *MIM, "--model.epsilon", "0", "--output", "$weak$")
    run("test", *flags, *MIM, "--data.root", "renamed", "--output", "_strong")
    run("compare", "$weak$", "_strong", "--output", "out")

    weak, strong, *_, mean = table("out/comparison.csv")
    wins = sum(
        r["success"] == "1" for r in table("_strong/records.csv") if r["victim"] != victim_name
    )
    assert (weak["n"], float(weak["asr"]), weak["gain"], weak["victim"][-1]) == ("8", 0, "", "*")
    assert float(strong["gain"]) == float(strong["asr"]) == 100 * wins / 8
    assert float(strong["p_value"]) == pytest.approx(stats.binomtest(wins, wins).pvalue)
    assert mean["victim"] == "Black-box mean"
    assert "budgets differ" in Path("out/comparison.md").read_text()
    assert Image.open("out/comparison.png").width == 960


def test_runs_that_cannot_be_compared_are_refused(flags):
    run("test", *flags, *MIM, "--output", "a")
    run("test", *flags, *MIM, "--model.targets", "[1]", "--output", "b")
    assert "share no image" in refusal("compare", "a", "b")
    assert "nowhere is not the folder" in refusal("compare", "a", "nowhere")
    assert "two or more" in refusal("compare", "a")
    assert "not an empty folder" in refusal("compare", "a", "a", "--output", "b")


def test_victims_are_paired_by_what_they_compute_and_not_by_their_names(flags):
    for folder, seed, name in (("a", 0, "best"), ("b", 1, "best"), ("c", 0, "renamed")):
        torch.manual_seed(seed)
        save_file(SmallNetwork(10).state_dict(), f"{name}.safetensors")
        own = {"class_path": "tests.probes.SmallNetwork", "init_args": {"classes": 10}, "size": 32}
        victims = json.dumps([own | {"weights": f"{name}.safetensors"}])
        run("test", *flags, *MIM, "--model.victims", victims, "--output", folder)
    assert "no victim in common" in refusal("compare", "a", "b")
    run("compare", "a", "c", "--output", "out")
    assert table("out/comparison.csv")[1]["gain"] == "0.0"
    Path("c/records.csv").write_bytes(Path("c/records.csv").read_bytes()[:-200])
    assert "cut short" in refusal("compare", "a", "c")
