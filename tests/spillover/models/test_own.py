import pytest
import timm
import torch
from safetensors.torch import save_file

from spillover import InputError, MuMoDIG, load_classifier
from spillover.models.identity import Identity
from tests.probes import SmallNetwork
from tests.stand_ins import random_images


@pytest.mark.parametrize("file", ["w.safetensors", "w.pth"])
def test_an_architecture_takes_its_class_count_from_the_weights(file):
    network = timm.create_model("test_resnet", num_classes=7).eval()
    (save_file if file == "w.safetensors" else torch.save)(network.state_dict(), file)
    spec = {
        "architecture": "test_resnet",
        "weights": file,
        "size": 32,
        "mean": [0.1] * 3,
        "std": [2] * 3,
    }
    images = random_images(2)
    torch.testing.assert_close(load_classifier(spec)(images), network((images - 0.1) / 2))


@pytest.mark.parametrize("dynamic", [None, ({0: torch.export.Dim.DYNAMIC},)])
def test_an_exported_program_runs_at_any_batch_size_and_can_be_attacked(dynamic):
    network, images = SmallNetwork(5).eval(), random_images(3, side=20)
    torch.export.save(torch.export.export(network, (images[:2],), dynamic_shapes=dynamic), "m.pt2")
    model = load_classifier({"program": "m.pt2"})
    assert (model.size, model.class_count()) == ((20, 20), 5)
    torch.testing.assert_close(model(images), network(images))
    attacks = (MuMoDIG(each, steps=1, bf16=False)(images) for each in (model, network))
    assert torch.eq(*attacks).float().mean() > 0.99
    torch.save(network.state_dict(), "w.pt")
    same = {
        "class_path": "tests.probes.SmallNetwork",
        "init_args": {"classes": 5},
        "weights": "w.pt",
        "size": 20,
    }
    assert Identity.of(model).shares_a_function_with(Identity.of(load_classifier(same)))


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_program_exported_in_training_mode_is_refused(decomposed):
    program = torch.export.export(SmallNetwork(5), (random_images(2),))
    torch.export.save(program.run_decompositions() if decomposed else program, "m.pt2")
    with pytest.raises(InputError, match="training mode"):
        load_classifier({"program": "m.pt2"})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"architecture": "resnet18"}, "needs a weights file"),
        ({"architecture": "resnet18", "wieghts": "w.pt"}, "Did you mean 'weights'"),
        ({"architecture": "resnet18", "weights": "w.pt"}, "does not fit"),
        ({"architecture": "resnet18", "weights": "whole.pt"}, "save `model.state_dict\\(\\)`"),
        ({"class_path": "torch.nn.Flatten"}, "needs its input `size`"),
        ({"weights": "w.pt"}, "exactly one"),
    ],
)
def test_mistakes_are_named(spec, message):
    torch.save(SmallNetwork(5).state_dict(), "w.pt")
    torch.save(SmallNetwork(5), "whole.pt")
    with pytest.raises(InputError, match=message):
        load_classifier(spec)
