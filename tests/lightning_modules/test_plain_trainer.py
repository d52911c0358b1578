"""The modules, the data module and the callbacks, with no command line."""

import json
from pathlib import Path

import pytest
import torch
import yaml
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from spillover.callbacks import AuditWriter, Checkpoints, ImageWriter, ResultsWriter
from spillover.datamodules import ImageDataModule
from spillover.lightning_modules import (
    AuditModule,
    DualFlowModule,
    GeneratorModule,
    MuMoDIGAttackModule,
)
from torch.utils.data import DataLoader, TensorDataset

import spillover
from tests.commands import report
from tests.probes import SmallNetwork
from tests.stand_ins import random_images, read_levels

QUICK = {"name": "mumodig", "steps": 2}


def trainer(**settings):
    return Trainer(
        **{"accelerator": "cpu", "logger": False, "enable_checkpointing": False} | settings
    )


@pytest.fixture
def loader(surrogate):
    images = random_images(10)
    return DataLoader(TensorDataset(images, surrogate.predict(images)), batch_size=4)


@pytest.fixture
def attacking(surrogate_name):
    return MuMoDIGAttackModule(QUICK, surrogate=surrogate_name, victims=[surrogate_name], epsilon=4)


def test_a_data_module_a_loader_and_the_library_agree(
    attacking, dataset, loader, surrogate, surrogate_name
):
    tester = trainer(callbacks=[ResultsWriter()], logger=CSVLogger("logs"))
    (figures,) = tester.test(attacking, datamodule=ImageDataModule(dataset, limit=10))
    (row,) = report(tester.log_dir)["results"]
    assert 0 < figures[f"test_asr/{surrogate_name}"] == row["asr"]
    logged = yaml.safe_load(Path(tester.log_dir, "hparams.yaml").read_text())
    assert (logged["attack"], logged["epsilon"], logged["limit"]) == (QUICK, 4, 10)

    predictions = attacking.report().records.prediction
    trainer(callbacks=[ResultsWriter("out")]).test(attacking, dataloaders=loader)
    assert report("out")["results"] == [row]
    found = spillover.evaluate(QUICK, surrogate, loader, surrogate=surrogate, epsilon=4)
    assert torch.equal(found.records.prediction, predictions)


def test_predict_returns_the_images_or_writes_them(attacking, dataset, loader):
    first, *_ = trainer().predict(attacking, dataloaders=loader)
    trainer(callbacks=[ImageWriter("out")]).predict(attacking, datamodule=ImageDataModule(dataset))
    assert (
        read_levels("out/images/1.png") == first.adversarial[1, 0].permute(1, 2, 0).numpy()
    ).all()
    assert len(json.loads(Path("out/attack.json").read_text())["files"]) == 10


def test_modules_serve_as_models():
    torch.manual_seed(0)
    network = SmallNetwork(3).eval()
    module = MuMoDIGAttackModule(QUICK, surrogate=network, victims=[network])
    trainer().test(module, dataloaders=DataLoader(random_images(4), batch_size=2))
    assert (module.report().results[0].white_box, module.report().max_linf) == (True, 16)


@pytest.fixture(params=["flow", "generator"])
def trainee(request, surrogate_name, stable_diffusion):
    common = {
        "surrogate": surrogate_name,
        "victims": [surrogate_name],
        "targets": [1, 2],
        "learning_rate": 1e-2,
    }
    if request.param == "flow":
        return lambda: DualFlowModule(stable_diffusion, steps=1, check_round_trip=False, **common)
    return lambda: GeneratorModule("c-gsp", width=8, **common)


@pytest.mark.parametrize("own_loader", [False, True])
def test_trained_weights_come_back_every_way(trainee, dataset, loader, own_loader):
    def images(module, **more):
        return trainer().predict(module, dataloaders=loader, **more)[0].adversarial

    module, saving = trainee(), ModelCheckpoint("saved", save_last=True)
    data = (
        {"train_dataloaders": loader, "val_dataloaders": loader}
        if own_loader
        else {"datamodule": ImageDataModule(dataset, batch_size=5)}
    )
    trainer(max_epochs=1, enable_checkpointing=True, callbacks=[saving, Checkpoints("ours")]).fit(
        module, **data
    )
    expected = images(module)
    assert torch.equal(images(trainee(), ckpt_path="saved/last.ckpt"), expected)
    assert torch.equal(
        images(type(module).load_from_checkpoint("ours/checkpoints/last.ckpt")), expected
    )
    with pytest.raises(spillover.InputError, match="no trained weights"):
        images(trainee())

    longer = trainer(max_epochs=2)
    longer.fit(module := trainee(), ckpt_path="saved/last.ckpt", **data)
    assert longer.global_step == (6 if own_loader else 4)
    longer.test(module, dataloaders=loader)
    assert module.report().origin.attack["updates"] == longer.global_step


def test_a_checkpoint_cannot_name_code_to_import(dataset):
    own = {"class_path": "tests.probes.SmallNetwork", "init_args": {"classes": 10}, "size": 32}
    module = GeneratorModule("c-gsp", width=8, surrogate=own, victims=[], targets=[1])
    trainer(max_steps=1, callbacks=[Checkpoints("out")], enable_checkpointing=True).fit(
        module, ImageDataModule(dataset)
    )
    assert "hyper_parameters" not in torch.load("out/checkpoints/last.ckpt")
    with pytest.raises(spillover.InputError, match="Pass it as `surrogate`"):
        GeneratorModule.load_from_checkpoint("out/checkpoints/last.ckpt")


def test_an_audit(dataset, surrogate_name, victim_name):
    module = AuditModule(surrogate_name, epsilons=[16], surrogates=[victim_name], attacks=["fgsm"])
    trainer(callbacks=[AuditWriter("out")]).test(module, datamodule=ImageDataModule(dataset))
    assert json.loads(Path("out/audit.json").read_text())["budgets"][0]["white_box"] == 0
