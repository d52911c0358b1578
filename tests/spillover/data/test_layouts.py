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
    [(["10", "2"], [10, 2]), (["car", "train"], [0, 1])],
)
def test_class_folders(tmp_path, folders, labels):
    assert listing_of(tmp_path, *(f"{folder}/a.JPEG" for folder in folders)).labels == labels


@pytest.mark.parametrize(
    ("split", "name"), [("train", "n01440764/a.JPEG"), ("val", "n01443537/b.JPEG")]
)
def test_imagenet_splits(tmp_path, split, name):
    files = ("train/n01440764/a.JPEG", "val/n01443537/b.JPEG")
    assert listing_of(tmp_path, *files, split=split).names == [name]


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
        (["cat/a.png", "dog/b.png", "stray.png"], "stray.png beside them"),
        (["images/a.png", "attack.json"], "predict wrote"),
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
    assert (listing.paths, listing.classes) == ([tmp_path / images / "v1.JPEG"], ("n01443537",))


def named_labels(listing):
    return [listing.classes[label] for label in listing.labels]


@pytest.mark.parametrize("split", ["val", "valid", "Validation", "dev", "test"])
@pytest.mark.parametrize("directly", [False, True])
def test_a_split_that_lacks_a_class_shifts_nothing(tmp_path, split, directly):
    files = [f"train/{name}/a.png" for name in ("ant", "bee", "cat")] + [
        f"{split}/{name}/a.png" for name in ("ant", "cat")
    ]
    listing = listing_of(tmp_path, *files)
    listing = list_images(tmp_path / split, "val") if directly else listing
    assert (listing.classes, listing.labels) == (("ant", "bee", "cat"), [0, 2])


def test_validation_comes_before_the_test_split(tmp_path):
    listing = listing_of(
        tmp_path, *(f"{s}/{c}/a.png" for s in ("train", "valid", "test") for c in "ab")
    )
    assert (
        listing.summary()
        == "Found 2 images of 2 classes in the split valid, labelled by class folders."
    )


@pytest.mark.parametrize("wrapper", ["", "archive/", "archive/pets/"])
def test_litter_wrappers_and_our_own_output_are_no_classes(tmp_path, wrapper):
    litter = ("__pycache__/x.pyc", "@eaDir/thumb.jpg", "docs/notes.txt", "cat/@eaDir/thumb.jpg")
    ours = ("runs/1/images/a.png", "runs/1/.signature.json", "plots/table.png", "plots/.spillover")
    listing = listing_of(
        tmp_path, *(wrapper + name for name in ("cat/a.png", "dog/b.png", *litter, *ours))
    )
    assert named_labels(listing) == ["cat", "dog"]


def test_a_lone_folder_of_photos_is_not_a_class(tmp_path):
    assert listing_of(tmp_path, "photos/a.png", "photos/b.png").labels is None


def test_every_format_is_listed_even_one_that_cannot_be_read(tmp_path):
    names = ["a.avif", "b.jfif", "c.heic", "d.pgm"]
    assert listing_of(tmp_path, *names, "paper.pdf").names == names


@pytest.mark.parametrize("name", ["metadata.csv", "labels.tsv"])
def test_other_usual_label_files_are_found(tmp_path, name):
    assert listing_of(tmp_path, "a.png", name).labels == [4]


def test_an_unrelated_table_blocks_nothing_and_an_unreadable_label_file_is_named(tmp_path):
    (tmp_path / "notes.csv").write_bytes("when,what\nmardi,café\n".encode("cp1252"))
    assert named_labels(listing_of(tmp_path, "cat/a.png", "dog/b.png")) == ["cat", "dog"]
    (tmp_path / "flat").mkdir()
    (tmp_path / "flat/truth.csv").write_text("Bild,Art\na.png,Katze\n")
    with pytest.raises(InputError, match=r"truth\.csv has no header"):
        listing_of(tmp_path / "flat", "a.png")
