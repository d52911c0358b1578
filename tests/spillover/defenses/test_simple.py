import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from spillover import InputError
from spillover.defenses import load_defense

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8)


def defended(name):
    images = torch.from_numpy(PIXELS).permute(2, 0, 1)[None] / 255
    return 255 * load_defense(name)(images)[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize(
    ("name", "reference", "settings"),
    [
        ("gaussian", ndimage.gaussian_filter, {"sigma": 1, "radius": 1}),
        ("median:5", ndimage.median_filter, {"size": 5}),
        ("average", ndimage.uniform_filter, {"size": 3}),
    ],
)
def test_smoothing_is_scipys(name, reference, settings):
    expected = reference(PIXELS.astype(float), mode="mirror", axes=(0, 1), **settings)
    np.testing.assert_allclose(defended(name), expected, atol=1e-3)


def test_jpeg_is_pillows():
    Image.fromarray(PIXELS).save(file := io.BytesIO(), "JPEG", quality=70)
    assert np.abs(defended("jpeg:70") - np.array(Image.open(file))).mean() < 0.5


def test_bit_depth_rounds_to_the_nearest_level():
    np.testing.assert_allclose(defended("bit-depth:2"), np.round(PIXELS / 85) * 85, atol=1e-3)


@pytest.mark.parametrize("name", ["jpg", "jpeg:0", "jpeg:high", "median:4", "bit-depth:9", "nrp"])
def test_mistakes_are_refused(name):
    with pytest.raises(InputError):
        load_defense(name)
