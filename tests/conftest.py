import json
import os

# Before any library reads them: the tests download nothing.
os.environ["HF_HUB_OFFLINE"] = "1"
# The networks are tiny, and tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from spillover import load_classifier
from tests import stand_ins

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def surrogate_name(tmp_path_factory):
    return stand_ins.save_classifier(tmp_path_factory.mktemp("surrogate"), seed=0)


@pytest.fixture(scope="session")
def victim_name(tmp_path_factory):
    return stand_ins.save_classifier(tmp_path_factory.mktemp("victim"), seed=1, side=40)


@pytest.fixture(scope="session")
def imagenet_model_name(tmp_path_factory):
    return stand_ins.save_classifier(tmp_path_factory.mktemp("imagenet"), seed=2, classes=1000)


@pytest.fixture(scope="session")
def surrogate(surrogate_name):
    return load_classifier(surrogate_name)


@pytest.fixture(scope="session")
def transformer_name(tmp_path_factory):
    return stand_ins.save_transformer(tmp_path_factory.mktemp("transformer"))


@pytest.fixture(scope="session")
def transformer(transformer_name):
    return load_classifier(transformer_name)


@pytest.fixture(scope="session")
def stable_diffusion(tmp_path_factory):
    return stand_ins.save_stable_diffusion(tmp_path_factory.mktemp("sd1"))


@pytest.fixture(scope="session")
def stable_diffusion_2(tmp_path_factory):
    return stand_ins.save_stable_diffusion(tmp_path_factory.mktemp("sd2"), seed=1, version=2)


@pytest.fixture(scope="session")
def ddpm(tmp_path_factory):
    return stand_ins.save_ddpm(tmp_path_factory.mktemp("ddpm"))


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return stand_ins.save_open_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def dataset(tmp_path_factory, surrogate):
    """Ten images in `images/`, with a `labels.csv` on which the surrogate is always right."""
    root, images = tmp_path_factory.mktemp("dataset"), stand_ins.random_images(10)
    lines = ["filename,label"]
    for i, label in enumerate(surrogate.predict(images).tolist()):
        stand_ins.save_image(root / "images" / f"{i}.png", images[i])
        lines.append(f"{i}.png,{label}")
    (root / "labels.csv").write_text("\n".join(lines))
    return root


@pytest.fixture(scope="session")
def flags(dataset, surrogate_name, victim_name):
    """Stand-ins for the data and classifiers of any preset."""
    return [
        *("--data.root", dataset, "--model.surrogate", surrogate_name),
        *("--model.victims", json.dumps([surrogate_name, victim_name])),
        *("--trainer.accelerator", "cpu", "--trainer.precision", "32-true"),
        *("--model.allow_chance", "true"),  # The second victim's weights are random.
    ]


@pytest.fixture(scope="session")
def flow_flags(flags, stable_diffusion):
    return [
        *("--config", "dualflow.yaml", *flags, "--model.backbone", stable_diffusion),
        *("--model.resolution", "32", "--model.targets", "[1,2]", "--model.steps", "2"),
        *("--model.learning_rate", "1e-2", "--data.batch_size", "2", "--trainer.max_steps", "4"),
        *("--model.check_round_trip", "false"),  # So are the autoencoder's.
    ]
