import numpy as np
import pytest
from PIL import Image

from spillover import InputError
from spillover.data.decoding import check_readable, read_image

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)


def pixels_of(path, size=(16, 16)):
    return read_image(path, size)[0].permute(1, 2, 0).numpy()


def test_a_file_at_the_working_size_is_untouched(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    assert np.array_equal(pixels_of(tmp_path / "a.png"), PIXELS)
    assert not read_image(tmp_path / "a.png", (16, 16))[1]


def test_other_shapes_are_cropped_not_squashed(tmp_path):
    Image.fromarray(np.pad(PIXELS, ((0, 0), (4, 4), (0, 0)))).save(tmp_path / "a.png")
    assert np.array_equal(pixels_of(tmp_path / "a.png"), PIXELS)
    assert read_image(tmp_path / "a.png", (16, 16))[1]


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "CMYK", "P", "I;16"])
def test_every_colour_mode_gives_the_same_picture(tmp_path, mode):
    grey = PIXELS[..., 0]
    deep = Image.fromarray(grey.astype(np.uint16) * 257)
    (deep if mode == "I;16" else Image.fromarray(grey).convert(mode)).save(tmp_path / "a.tif")
    assert np.array_equal(pixels_of(tmp_path / "a.tif"), np.stack([grey] * 3, -1))


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(pixels_of(tmp_path / "a.png"), PIXELS)


def test_missing_and_truncated_files_are_named_together(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:-60])
    with pytest.raises(InputError, match=r"2 of 3 .*gone\.jpg: missing.*cut\.jpg.*truncated"):
        check_readable([tmp_path / name for name in ("good.jpg", "gone.jpg", "cut.jpg")])


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.ppm").write_bytes(b"P6 9000 9000 255\n")
    with pytest.raises(InputError, match="9000 × 9000, over the limit"):
        check_readable([tmp_path / "huge.ppm"])


@pytest.mark.parametrize(
    ("dtype", "white"), [("float32", 1), ("float32", 255), ("int32", 255), ("int32", 65535)]
)
def test_deep_grey_keeps_its_picture(tmp_path, dtype, white):
    grey = PIXELS[..., 0]
    Image.fromarray((grey.astype(float) * white / 255).astype(dtype)).save(tmp_path / "a.tif")
    assert np.array_equal(pixels_of(tmp_path / "a.tif")[..., 0], grey)


def test_values_of_unknown_range_are_refused(tmp_path):
    Image.fromarray(PIXELS[..., 0].astype("float32") - 1000).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="black and white are unknown"):
        check_readable([tmp_path / "a.tif"])


def test_a_drawing_held_in_alpha_appears_on_white(tmp_path):
    Image.fromarray(np.dstack([0 * PIXELS, PIXELS[..., 0]])).save(tmp_path / "a.png")
    assert np.array_equal(pixels_of(tmp_path / "a.png")[..., 0], 255 - PIXELS[..., 0])
