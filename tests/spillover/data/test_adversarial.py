import pytest

from spillover import InputError
from spillover.data.adversarial import AdversarialFiles
from spillover.data.listing import Listing
from tests.stand_ins import random_images, save_image


def pair(folder, clean, files):
    for name in files:
        save_image(folder / name)
    found = AdversarialFiles.find(folder, Listing("labels CSV", folder, clean))
    return [str(path.relative_to(folder)) for (path,) in found.paths]


def test_files_match_by_path_then_without_suffix_then_by_stem(tmp_path):
    clean, files = (
        ["a.jpg", "a.png", "x/b.jpg", "y/b.jpg", "z/c.jpg"],
        ["a.jpg", "a.png", "x/b.png", "y/b.png", "c.png"],
    )
    assert pair(tmp_path, clean, files) == files


@pytest.mark.parametrize(
    ("clean", "files", "message"),
    [
        (["a.jpg", "b.jpg"], ["a.png"], "1 of the 2 images: b.jpg"),
        (["x/a.jpg", "y/a.jpg"], ["a.png"], "Cannot tell"),
        (["a.jpg"], ["a.png", "a.bmp"], "Cannot tell"),
    ],
)
def test_gaps_and_ambiguity_are_refused(tmp_path, clean, files, message):
    with pytest.raises(InputError, match=message):
        pair(tmp_path, clean, files)


def test_mixed_sizes_are_refused(tmp_path):
    save_image(tmp_path / "b.png", random_images(1, side=40)[0])
    with pytest.raises(InputError, match="differ in size"):
        pair(tmp_path, ["a.png", "b.png"], ["a.png"])
