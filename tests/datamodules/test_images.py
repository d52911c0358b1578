from datamodules import ImageDataModule
from tests.stand_ins import save_image


def test_validation_images_are_held_out_of_training(dataset):
    data = ImageDataModule(str(dataset))
    data.setup("fit")
    assert (len(data.training()), len(data.evaluation())) == (9, 1)
    assert not set(data.training().names) & set(data.evaluation().listing.names)


def test_imagenet_validates_on_the_readable_part_of_val(tmp_path):
    for name in ("train/n01440764/a.png", "val/n01440764/b.png"):
        save_image(tmp_path / name)
    (tmp_path / "val/n01440764/empty.png").touch()
    data = ImageDataModule(str(tmp_path))
    data.setup("fit")
    assert (data.training().names, data.evaluation().listing.names) == (
        ["n01440764/a.png"],
        ["n01440764/b.png"],
    )
    assert ["empty.png" in problem for problem in data.unreadable()] == [True]
