import pytest

from spillover import InputError
from spillover.data.layouts import list_images, list_sample


def listing_of(root, *files, split="val"):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("filename,label\na.png,4\n")
    return list_images(root, split)


def test_the_sample_has_20_labelled_photos():
    sample = list_sample()
    assert (len(sample), sample.labels[0], sample.labels[-1]) == (20, 243, 305)
    assert all(path.is_file() for path in sample.paths)


@pytest.mark.parametrize(
    ("folders", "labels"),
    [(["n01443537", "n15075141"], [1, 999]), (["10", "2"], [10, 2]), (["car", "train"], [0, 1])],
)
def test_class_folders(tmp_path, folders, labels):
    assert listing_of(tmp_path, *(f"{folder}/a.JPEG" for folder in folders)).labels == labels


@pytest.mark.parametrize(("split", "label"), [("train", 0), ("val", 1)])
def test_imagenet_splits(tmp_path, split, label):
    files = ("train/n01440764/a.JPEG", "val/n01443537/b.JPEG")
    assert listing_of(tmp_path, *files, split=split).labels == [label]


def test_a_flat_folder_is_unlabelled_and_stray_files_are_ignored(tmp_path):
    strays = (".DS_Store", "._a.png", "notes.txt", "__MACOSX/a.png")
    listing = listing_of(tmp_path, "a.JPEG", "a.png", "sub/é.jpg", *strays)
    assert (listing.names, listing.labels) == (["a.JPEG", "a.png", "sub/é.jpg"], None)


@pytest.mark.parametrize("tables", [["labels.csv", "other.csv"], ["val_rs.CSV"]])
def test_a_label_file_is_found_in_its_folder(tmp_path, tables):
    listing = listing_of(tmp_path, "images/a.png", *tables)
    assert (listing.paths, listing.labels) == ([tmp_path / "images/a.png"], [4])


def test_a_limit_spreads_over_class_folders(tmp_path):
    listing = listing_of(tmp_path, *(f"{c}/{i}.png" for c in range(3) for i in range(4)))
    assert listing.limited(3).labels == [0, 1, 2]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "no images"),
        (["a.csv", "b.csv"], "several label files"),
        (["n01440764/a.png", "misc/a.png"], "mixes ImageNet synsets with misc"),
        (["train/cat/a.png"], "no val/"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        listing_of(tmp_path, *files)


@pytest.mark.parametrize(
    ("images", "root"),
    [
        ("val", "."),
        ("val", "val"),
        ("val", "LOC_val_solution.csv"),
        ("ILSVRC/Data/CLS-LOC/val", "."),
    ],
)
def test_imagenets_flat_val_folder_takes_its_labels_from_the_solution(tmp_path, images, root):
    (tmp_path / images).mkdir(parents=True)
    (tmp_path / images / "v1.JPEG").touch()
    (tmp_path / "LOC_val_solution.csv").write_text(
        "ImageId,PredictionString\nv1,n01443537 8 9 70 60 \n"
    )
    listing = list_images(tmp_path / root, "val")
    assert (listing.paths, listing.labels) == ([tmp_path / images / "v1.JPEG"], [1])
