import json
import shutil
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from torchvision.transforms.functional import resize

from spillover import defend, load_classifier
from tests import probes
from tests.commands import events, probe, refusal, report, run, run_in_new_process, table
from tests.stand_ins import random_images, read_levels, save_image

QUICK = ("--model.attack.steps", "2")


def test_the_paper_preset_attacks_once_and_scores_every_victim(flags, surrogate_name, capsys):
    run("test", "--config", "mumodig.yaml", *flags, "--output", "out")
    found = report("out")
    own, other = found["results"]
    assert (found["format"], found["max_linf"], found["seed"]) == (1, 16, 0)
    assert (own["victim"], own["white_box"], other["white_box"]) == (surrogate_name, True, False)
    assert (own["n"], own["clean_accuracy"], own["defense"], own["target"]) == (10, 100, None, None)
    assert own["asr_ci95"][0] < own["asr"] == own["asr_on_correct"] > 50
    assert found["black_box_mean"] == other["asr"]
    assert (found["attack"]["transformations"], found["gradients"]) == (6, 70)
    assert 0 < 10 * found["attack_seconds"] < found["seconds"]
    assert events("out").Scalars(f"test_asr/{surrogate_name}")[0].value == pytest.approx(own["asr"])
    assert events("out").Tags()["images"]
    records = [row for row in table("out/records.csv") if row["victim"] == surrogate_name]
    assert 10 * sum(row["prediction"] != row["label"] for row in records) == own["asr"]
    assert [float(row["asr"]) for row in table("out/results.csv")] == [own["asr"], other["asr"]]
    assert "Black-box mean" in capsys.readouterr().out


def test_with_no_data_the_sample_is_used_and_named(imagenet_model_name, capsys):
    models = ("--model.surrogate", imagenet_model_name, "--model.victims", [imagenet_model_name])
    run("test", *models, *QUICK, "--model.allow_chance", "true")
    (folder,) = Path("runs").iterdir()
    assert (report(folder)["data"]["sample"], report(folder)["data"]["n"]) == (True, 20)
    assert "built-in sample" in capsys.readouterr().out


def test_wrong_labels_count_in_asr_but_not_on_correct(flags, dataset):
    shutil.copytree(dataset, "data")
    rows = [(r["filename"], int(r["label"])) for r in table(dataset / "labels.csv")]
    lines = [f"{name},{(label + (i < 3)) % 10}" for i, (name, label) in enumerate(rows)]
    Path("data/labels.csv").write_text("\n".join(["filename,label", *lines]))
    run("test", *flags, *QUICK, "--data.root", "data", "--model.epsilon", "0", "--output", "out")
    own = report("out")["results"][0]
    assert (own["clean_accuracy"], own["asr"], own["asr_on_correct"]) == (70, 30, 0)


def test_labels_that_are_off_by_one_are_called_out(flags, dataset):
    shutil.copytree(dataset, "data")
    lines = [f"{r['filename']},{(int(r['label']) + 1) % 10}" for r in table(dataset / "labels.csv")]
    Path("data/labels.csv").write_text("\n".join(["filename,label", *lines]))
    assert "off by one" in refusal(
        "test", *flags, "--data.root", "data", "--model.allow_chance", "false"
    )


@pytest.mark.parametrize("targets", ["null", "[3]", "[3,4]"])
def test_saved_files_score_as_they_did_in_memory(flags, victim_name, targets):
    for seed, name in enumerate(["a.JPEG", "a.png", "sub/a.jpg", "=1+1.png"]):
        save_image(Path("photos", name), random_images(1, side=(37, 45), seed=seed)[0])
    common = [*flags, "--data.root", "photos"]
    attack = [*QUICK, "--model.targets", targets, "--model.epsilon", "8"]
    run("test", *common, *attack, "--output", "memory")
    run("predict", *common, *attack, "--output", "files")
    run("test", *common, "--data.adversarial", "files", "--output", "scored")
    assert table("scored/records.csv") == table("memory/records.csv")
    assert report("scored")["results"] == report("memory")["results"]
    assert report("scored")["epsilon"] == 8
    assert "no labels" in report("memory")["notes"][0]
    assert "'=1+1.png" in {row["filename"] for row in table("memory/records.csv")}
    written = [row["filename"] for row in table("files/labels.csv")]
    assert sorted(written) == sorted(path.name for path in Path("files/images").iterdir())
    assert len(written) == 4 * len(json.loads(targets) or [None])
    for name in written:
        clean = read_levels(Path("files/clean", name.partition("-to-")[0]).with_suffix(".png"))
        assert abs(read_levels(Path("files/images", name)) - clean).max() == 8


def test_scoring_our_files_remembers_their_surrogate(flags, victim_name):
    run("predict", *flags, *QUICK, "--model.surrogate", victim_name, "--output", "files")
    run("test", *flags, "--data.adversarial", "files/images", "--output", "out")
    assert [row["white_box"] for row in report("out")["results"]] == [False, True]


def test_files_made_elsewhere_are_measured_not_clipped(flags):
    for i, image in enumerate(random_images(10)):
        image[0, 0, 0] += (40 if image[0, 0, 0] < 0.5 else -40) / 255
        save_image(Path("theirs", f"{i}.bmp"), image)
    run("test", *flags, "--data.adversarial", "theirs", "--output", "out")
    run(
        "test",
        *flags,
        "--data.adversarial",
        "theirs",
        "--model.surrogate",
        "null",
        "--output",
        "unknown",
    )
    assert [row["white_box"] for row in report("out")["results"]] == [True, False]
    assert [row["white_box"] for row in report("unknown")["results"]] == [False, False]
    assert report("unknown")["surrogate"] is None
    assert (report("out")["max_linf"], report("out")["results"][0]["within_budget"]) == (40, False)
    assert any("10 of 10 files exceed" in note for note in report("out")["notes"])
    assert "resizing" in refusal("test", *flags, "--data.adversarial", "theirs", "--data.size", 40)


def test_each_image_can_have_its_own_target(flags, dataset):
    shutil.copytree(dataset, "data")
    Path("data/labels.csv").write_text("filename,label,targeted_label\n0.png,0,5\n1.png,0,6\n")
    run("test", *flags, "--data.root", "data", "--model.targets", "data", "--output", "out")
    records = table("out/records.csv")
    assert [row["target"] for row in records] == ["5", "5", "6", "6"]
    assert all(int(row["success"]) == (row["prediction"] == row["target"]) for row in records)


@pytest.mark.parametrize("count", [1, 5])
def test_batch_size_and_process_count_change_no_file(flags, count):
    common = [*flags, *QUICK, "--data.limit", count]
    run("predict", *common, "--data.batch_size", "5", "--output", "one")
    run_in_new_process("predict", *common, "--data.batch_size", "2", "--trainer.devices", "2")
    (two,) = Path("runs").iterdir()
    for name in ["labels.csv", *(f"images/{i}.png" for i in range(count))]:
        assert (two / name).read_bytes() == Path("one", name).read_bytes()
    assert len(list((two / "images").iterdir())) == count


@pytest.mark.parametrize("count", [1, 5])
def test_two_processes_count_each_image_once(flags, count):
    common = [*flags, *QUICK, "--data.limit", count]
    run("test", *common, "--output", "one")
    run_in_new_process("test", *common, "--trainer.devices", "2", "--output", "two")
    assert report("two")["results"] == report("one")["results"]
    assert report("two")["results"][0]["n"] == count


def test_a_transformer_of_another_size_gets_the_images_resized(
    flags, transformer_name, transformer
):
    common = [*flags, *QUICK, "--data.size", "299", "--data.limit", "4"]
    run("predict", *common, "--output", "files")
    run("test", *common, "--model.victims", [transformer_name], "--output", "out")
    for folder, column in (("clean", "clean_prediction"), ("images", "prediction")):
        levels = torch.stack(
            [torch.tensor(read_levels(f"files/{folder}/{i}.png")) for i in range(4)]
        )
        assert levels.shape == (4, 299, 299, 3)
        small = resize(levels.permute(0, 3, 1, 2) / 255, [32, 32])
        found = [int(row[column]) for row in table("out/records.csv")]
        assert found == transformer.predict(small).tolist()


def test_bf16_is_for_the_surrogate_alone_and_keeps_the_budget(flags):
    run(
        "test",
        *flags,
        *QUICK,
        *probe("RecordDtype"),
        "--trainer.precision",
        "bf16-mixed",
        "--output",
        "out",
    )
    assert probes.RecordDtype.seen == {(True, torch.bfloat16), (False, torch.float32)}
    assert report("out")["max_linf"] == 16


def test_defences_are_scored_in_front_of_every_victim(flags, victim_name):
    own = {"class_path": "torch.nn.Identity", "name": "mine"}
    run("predict", *flags, *QUICK, "--output", "files")
    defenses = ("--model.defenses", json.dumps(["bit-depth:1", own]))
    run("test", *flags, "--data.adversarial", "files", *defenses, "--output", "out")
    rows = report("out")["results"]
    assert [row["defense"] for row in rows] == [
        None,
        None,
        "bit-depth:1",
        "bit-depth:1",
        "mine",
        "mine",
    ]
    assert rows[5] == rows[1] | {"defense": "mine"}
    assert report("out")["black_box_mean"] == rows[1]["asr"]
    images = torch.stack([torch.tensor(read_levels(f"files/images/{i}.png")) for i in range(10)])
    expected = defend(load_classifier(victim_name), "bit-depth:1").predict(
        images.permute(0, 3, 1, 2) / 255
    )
    records = [
        r
        for r in table("out/records.csv")
        if (r["victim"], r["defense"]) == (victim_name, "bit-depth:1")
    ]
    assert [int(row["prediction"]) for row in records] == expected.tolist()


def test_every_member_of_an_ensemble_is_white_box(
    flags, surrogate_name, victim_name, transformer_name
):
    names = [surrogate_name, victim_name, transformer_name]
    run(
        "test",
        *flags,
        *QUICK,
        "--model.surrogate",
        names[:2],
        "--model.victims",
        names,
        "--output",
        "out",
    )
    assert [row["white_box"] for row in report("out")["results"]] == [True, True, False]


def test_your_own_model_is_attacked_at_its_own_size(flags):
    torch.save(probes.SmallNetwork(classes=10).state_dict(), "mine.pt")
    own = {
        "class_path": "tests.probes.SmallNetwork",
        "init_args": {"classes": 10},
        "weights": "mine.pt",
        "size": [20, 28],
    }
    models = ("--model.surrogate", json.dumps(own), "--model.victims", json.dumps([own]))
    run("test", *flags, *QUICK, *models, "--output", "out")
    (row,) = report("out")["results"]
    assert (row["victim"], row["white_box"], report("out")["data"]["size"]) == (
        "mine.pt",
        True,
        [20, 28],
    )


def test_a_bare_architecture_and_a_tagged_one_are_two_rows(monkeypatch, capsys):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: create(name))
    quick = ("--model.attack", "mim", "--model.attack.steps", "1", "--data.limit", "1")
    run("test", *quick, "--model.victims", "[resnet18,resnet18.tv_in1k]", "--output", "out")
    assert [row["weights"] for row in report("out")["results"]] == [
        "resnet18.a1_in1k",
        "resnet18.tv_in1k",
    ]
    assert "resnet18.a1_in1k" in capsys.readouterr().out


def test_a_ten_class_model_on_class_folders_in_every_colour_mode(flags):
    for folder, mode in zip("01234", ("L", "RGBA", "CMYK", "P", "I;16"), strict=True):
        Path("data", folder).mkdir(parents=True)
        Image.linear_gradient("L").convert(mode).save(Path("data", folder, "x.TIF"))
    run("test", *flags, *QUICK, "--data.root", "data", "--output", "out")
    assert [row["label"] for row in table("out/records.csv")][::2] == list("01234")
    assert report("out")["data"]["size"] == [32, 32]
    assert "goldfish" not in Path("out/report.html").read_text()


def test_unlabelled_files_are_scored_only_with_their_own_surrogate(flags, dataset, victim_name):
    unlabelled = (*flags, "--data.root", dataset / "images")
    run("predict", *unlabelled, *QUICK, "--model.surrogate", victim_name, "--output", "files")
    assert f"Pass {victim_name}" in refusal("test", *unlabelled, "--data.adversarial", "files")
