import json

import onnx
import pytest
import torch
from torch import nn

from spillover import InputError, create_attack, evaluate, load_classifier
from tests.stand_ins import random_images


class FromBytes(nn.Module):
    """As a phone's model takes its images: uint8, with the channels last."""

    def __init__(self, classifier):
        super().__init__()
        self.classifier = classifier

    def forward(self, pixels):
        return self.classifier(pixels.permute(0, 3, 1, 2) / 255).softmax(1)


@pytest.fixture(scope="module")
def saved(surrogate, tmp_path_factory):
    folder, example = tmp_path_factory.mktemp("programs"), random_images(2)
    surrogate.class_count()
    torch.export.save(torch.export.export(surrogate, (example,)), folder / "m.pt2")
    torch.jit.trace(surrogate.network, example).save(folder / "m.pt")
    torch.onnx.export(surrogate, (example,), folder / "m.onnx")
    pixels = (255 * example).byte().permute(0, 2, 3, 1).contiguous()
    torch.onnx.export(FromBytes(surrogate).eval(), (pixels,), folder / "bytes.onnx")
    script = {"program": str(folder / "m.pt"), "size": 32, "mean": 0.5, "std": 0.5}
    return [str(folder / "m.pt2"), script, str(folder / "m.onnx"), folder / "bytes.onnx"]


def test_the_surrogate_in_any_format_predicts_alike_and_is_white_box(surrogate, saved, victim_name):
    found = evaluate(
        create_attack("fgsm", surrogate), [surrogate, *saved, victim_name], random_images(5)
    )
    assert [row.white_box for row in found.results] == [True] * 5 + [False]
    predictions = found.records.prediction[:, 0, 0, :5]
    assert (predictions == predictions[:, :1]).all()


def test_an_onnx_file_is_no_surrogate(saved):
    with pytest.raises(InputError, match="gives no gradient"):
        create_attack("mim", load_classifier(saved[2]))


def test_an_onnx_file_brings_the_names_in_its_metadata(saved):
    model = onnx.load(saved[2])
    model.metadata_props.add(key="classes", value=json.dumps(list("abcdefghij")))
    onnx.save(model, "named.onnx")
    assert load_classifier("named.onnx").classes == tuple("abcdefghij")


def test_bare_weights_are_not_taken_for_a_program(surrogate):
    torch.save(surrogate.state_dict(), "w.pt")
    with pytest.raises(InputError, match="architecture: NAME"):
        load_classifier("w.pt")
