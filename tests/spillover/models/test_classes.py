import pytest
import timm
import torch
from timm.data import ImageNetInfo
from torchvision.models import ResNet18_Weights

from spillover import Classifier, InputError
from spillover.models.classes import checked_names, find_classes, imagenet_names


def test_classes_by_index_synset_or_name():
    wanted = [150, "426", "n01443537", "Rock_Python", "hand-held computer"]
    assert find_classes(wanted, imagenet_names()) == [150, 426, 1, 62, 590]


def test_every_imagenet_class_has_its_own_prompt():
    assert len({name.casefold() for name in imagenet_names()}) == 1000


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (["crane"], r"\[134, 517\]"),
        (["sea loin"], "Did you mean 'sea lion'"),
        ([1000], "0 to 999"),
        ([-1], "0 to 999"),
        ([150, "sea lion"], "twice"),
        ([], "empty"),
    ],
)
def test_unclear_classes_are_refused(wanted, message):
    with pytest.raises(InputError, match=message):
        find_classes(wanted, imagenet_names())


def test_other_models_get_no_imagenet_names(surrogate):
    assert surrogate.classes is None


def test_any_librarys_spelling_of_imagenet_is_recognised():
    for names in (ResNet18_Weights.DEFAULT.meta["categories"], ImageNetInfo().label_descriptions()):
        assert checked_names(names) == imagenet_names()
    assert checked_names(["LABEL_0", "LABEL_1"]) is None


def test_an_imagenet_21k_head_has_its_names():
    with torch.device("meta"):
        model = Classifier.wrap(timm.create_model("vit_tiny_patch16_224.augreg_in21k"))
    assert (len(model.classes), "goldfish" in model.classes) == (21843, True)
