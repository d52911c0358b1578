import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import fft, stats
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import rotate

from spillover.attacks.views import (
    Affine,
    BlockOperations,
    BlockShuffle,
    Colour,
    Crop,
    Flip,
    Identity,
    LowPass,
    Noise,
    OneOf,
    ResizePad,
    Rotate,
    Scale,
    Shift,
    Shrink,
    Sometimes,
    Spectrum,
    Warp,
)
from spillover.attacks.views.blocks import block_lengths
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


def test_normal_rotations_are_truncated_at_two_deviations():
    ramp = torch.linspace(-1, 1, 9).expand(2000, 1, 9, 9)
    turned = Rotate(10, "normal")(ramp, numbered_draws(2000))[:, 0]
    degrees = torch.atan2(turned[:, 3, 4], turned[:, 4, 5]).rad2deg()
    assert stats.kstest(degrees, stats.truncnorm(-2, 2, scale=10).cdf).pvalue > 0.01


def test_a_fixed_quarter_turn_is_rot90():
    images = torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(
        Rotate(90, "fixed")(images, numbered_draws(2)), images.rot90(1, (2, 3))
    )


def test_a_crop_spans_the_root_of_its_area():
    ramp = torch.linspace(0, 1, 100).expand(50, 1, 100, 100)
    low, high = Crop(0.09)(ramp, numbered_draws(50))[:, 0, 0].aminmax(dim=1)
    torch.testing.assert_close(high - low, torch.full((50,), 0.3), atol=0.01, rtol=0)
    assert low.min() < 0.1 < 0.9 < high.max()


def test_sometimes_keeps_its_probability():
    views = Sometimes(Scale(0, 0), 0.7)(torch.ones(2000, 1, 1, 1), numbered_draws(2000))
    assert views.mean() == pytest.approx(0.3, abs=0.03)


def test_spectral_views_are_scipys_dct(images):
    draws, spectrum = numbered_draws(6), fft.dctn(images.numpy(), axes=(2, 3))
    noisy = images + draws.normal(3, 40, 56) * 16 / 255
    scaled = fft.dctn(noisy.numpy(), axes=(2, 3)) * (0.5 + draws.uniform(3, 40, 56).numpy())
    spectrum[:, :, 24:], spectrum[..., 34:] = 0, 0
    for view, expected in ((Spectrum(), scaled), (LowPass(), spectrum)):
        expected = torch.from_numpy(fft.idctn(expected, axes=(2, 3)))
        torch.testing.assert_close(view(images, numbered_draws(6)), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("splits", [1, 3, 7])
def test_block_operations_are_sias_ten_on_each_block(images, splits):
    draws, grid = numbered_draws(6), (splits, splits)
    host = draws.on_host()
    heights, widths = (block_lengths(side, splits, host).tolist() for side in (40, 56))
    chosen, amounts = (10 * host.uniform(*grid)).long(), draws.uniform(*grid)
    kept, noisy = draws.uniform(3, *grid) >= 0.1, Noise()(images, draws)
    views = BlockOperations(10, splits)(images, numbered_draws(6))
    for i, y, x in np.ndindex(6, *grid):
        view, block, with_noise = (
            batch[i].split(heights[i], 1)[y].split(widths[i], 2)[x]
            for batch in (views, images, noisy)
        )
        amount, (_, height, width) = amounts[i, y, x], block.shape
        expected = [
            *(block.roll(int(amount * height), 1), block.roll(int(amount * width), 2)),
            *(block.flip(1), block.flip(2), block.rot90(2, (1, 2)), block * amount, with_noise),
            *(Shrink()(block[None], draws)[0], LowPass()(block[None], draws)[0]),
            block * kept[i, :, y, x, None, None] / 0.9,
        ]
        torch.testing.assert_close(view, expected[chosen[i, y, x]])
    assert splits < 7 or len(chosen.unique()) == 10


@pytest.mark.parametrize("splits", [1, 2, 3])
def test_block_shuffle_is_cutting_rotating_and_joining(images, splits):
    rotation, draws = Rotate(30), numbered_draws(6)
    heights, widths = (block_lengths(side, splits, draws).tolist() for side in (40, 56))
    orders = draws.uniform(1 + splits, splits).argsort().tolist()
    degrees = rotation.angles(draws, splits, splits).rad2deg().tolist()
    for i, view in enumerate(BlockShuffle(rotation, splits)(images, numbered_draws(6))):
        blocks = [strip.split(widths[i], 2) for strip in images[i].split(heights[i], 1)]
        strips = [
            [
                rotate(blocks[y][x], degrees[i][y][x], InterpolationMode.BILINEAR)
                for x in orders[i][1 + y]
            ]
            for y in orders[i][0]
        ]
        expected = torch.cat([torch.cat(strip, 2) for strip in strips], 1)
        torch.testing.assert_close(view, expected, atol=1e-4, rtol=0)


def test_gradients_find_their_rows_through_a_choice(images):
    images.requires_grad_()
    views = OneOf([Scale(2, 2), OneOf([Scale(3, 3), Identity()])])(images, numbered_draws(6))
    weights = torch.rand_like(images)
    (gradient,) = torch.autograd.grad((views * weights).sum(), images)
    factors = views.sum((1, 2, 3), keepdim=True) / images.sum((1, 2, 3), keepdim=True)
    assert set(factors.round().flatten().tolist()) == {1, 2, 3}
    torch.testing.assert_close(gradient, factors * weights)


def test_a_warp_that_zooms_out_is_a_reflected_image_scaled_down(images):
    padded = np.pad(images.numpy(), ((0, 0), (0, 0), (20, 20), (28, 28)), "symmetric")
    halved = F.avg_pool2d(torch.from_numpy(padded), 2)
    views = Warp((2, 2), stretch=0, degrees=0, shift=0)(images, numbered_draws(6))
    mirrored = numbered_draws(6).uniform(6)[:, 3].view(-1, 1, 1, 1) < 0.5
    torch.testing.assert_close(views, halved.flip(3).where(mirrored, halved), atol=1e-4, rtol=0)


def test_a_warp_turns_as_torchvision_does(images):
    views = Warp((1, 1), stretch=0, degrees=20, shift=0)(images, numbered_draws(6))
    for image, view, draw in zip(images, views, numbered_draws(6).uniform(6), strict=True):
        image = image.flip(2) if draw[3] < 0.5 else image
        expected = rotate(image, 40 * draw[2].item() - 20, InterpolationMode.BILINEAR)
        middle = (slice(None), slice(10, -10), slice(10, -10))
        torch.testing.assert_close(view[middle], expected[middle], atol=1e-4, rtol=0)


def test_colour_spans_its_ranges():
    grey_and_white = torch.tensor([0.5, 1.0]).expand(2000, 3, 1, 2)
    grey, white = Colour((0.4, 1.0), 0.1, 51)(grey_and_white, numbered_draws(2000)).unbind(3)
    assert (grey.min(), grey.max()) == pytest.approx((0.3, 0.7), abs=0.01)
    assert (2 * (white - grey)).aminmax() == pytest.approx((0.36, 1.1), abs=0.01)
