import pytest

from spillover import InputError
from spillover.data.datasets import TrainingStream
from spillover.data.layouts import list_images


def test_each_pass_shows_every_image_once_in_a_new_order(dataset):
    stream = TrainingStream(list_images(dataset, "train"), (32, 32), seed=0)
    seen = [int(stream[position].clean.sum()) for position in range(20)]
    assert len(set(seen[:10])) == 10
    assert sorted(seen[:10]) == sorted(seen[10:])
    assert seen[:10] != seen[10:]
    assert int(stream[3].clean.sum()) == seen[3]


def test_a_data_set_with_nothing_readable_is_an_error(tmp_path):
    (tmp_path / "a.png").touch()
    with pytest.raises(InputError, match="in a row"):
        TrainingStream(list_images(tmp_path, "train"), (32, 32), seed=0)[0]
