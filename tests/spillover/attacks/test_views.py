import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import rotate

from spillover.attacks.views import Affine, Flip, Identity, OneOf, ResizePad, Rotate, Shift
from tests.stand_ins import numbered_draws


@pytest.fixture
def images():
    return torch.rand(6, 3, 40, 56, generator=torch.Generator().manual_seed(0))


def test_resize_pad_is_torchs_resize_pad_resize():
    images = torch.rand(6, 3, 224, 224)
    views = ResizePad()(images, numbered_draws(6))
    for image, view, (growth, top, left) in zip(
        images, views, numbered_draws(6).uniform(3), strict=True
    ):
        side = 224 + int(growth * 21)
        spare = 245 - side
        top, left = int(top * spare), int(left * spare)
        enlarged = F.interpolate(image[None], side, mode="bilinear")
        padded = F.pad(enlarged, (left, spare - left, top, spare - top))
        expected = F.interpolate(padded, 224, mode="bilinear")[0]
        torch.testing.assert_close(view, expected, atol=1e-4, rtol=0)


def test_rotation_is_torchvisions(images):
    views = Rotate()(images, numbered_draws(6))
    for image, view, draw in zip(images, views, numbered_draws(6).uniform(1), strict=True):
        expected = rotate(image, 90 * draw.item() - 45, InterpolationMode.BILINEAR)
        torch.testing.assert_close(view, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("axis", "dim"), [("vertical", 1), ("horizontal", 2)])
def test_shift_is_a_roll_by_each_images_own_offset(images, axis, dim):
    offsets = numbered_draws(6).choice(images[0].shape[dim]).tolist()
    expected = [image.roll(offset, dim) for image, offset in zip(images, offsets, strict=True)]
    assert torch.equal(Shift(axis)(images, numbered_draws(6)), torch.stack(expected))
    assert len(set(offsets)) > 1


def test_one_of_chooses_evenly_for_each_image():
    images = torch.arange(4.0).view(1, 1, 2, 2).repeat(900, 3, 1, 1)
    views = OneOf([Identity(), Flip("horizontal"), Flip("vertical")])(images, numbered_draws(900))
    counts = views[:, 0, 0, 0].long().bincount()
    assert len(counts) == 3
    assert stats.chisquare(counts).pvalue > 0.01


def test_a_view_is_the_same_alone_and_in_a_batch(images):
    view = OneOf([Affine(), ResizePad()])
    alone = [view(images[i : i + 1], numbered_draws(6)[i : i + 1]) for i in range(6)]
    torch.testing.assert_close(view(images, numbered_draws(6)), torch.cat(alone))
