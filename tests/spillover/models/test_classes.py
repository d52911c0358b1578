import pytest

from spillover import InputError
from spillover.models.classes import class_names, find_classes, imagenet_names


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
    assert class_names(surrogate) == tuple(f"class {i}" for i in range(10))
