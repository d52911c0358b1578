import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spillover import InputError
from spillover.budget import Budget, checked_levels, from_levels


@given(st.integers(0, 255), st.integers(0, 2**31), st.sampled_from([torch.float32, torch.bfloat16]))
def test_enforce_is_rounding_then_integer_clipping(epsilon, seed, dtype):
    torch.manual_seed(seed)
    clean = torch.arange(256, dtype=torch.uint8).repeat(1, 3, 8, 1)
    images = (torch.rand(clean.shape) * 3 - 1).to(dtype)
    rounded = (images.float() * 255).round().int()
    expected = rounded.clamp(clean.int() - epsilon, clean.int() + epsilon).clamp(0, 255)
    assert torch.equal(Budget(epsilon).enforce(images, clean).int(), expected)


@pytest.mark.parametrize("epsilon", [0.4, 0.0627, 300, -1, float("nan"), float("inf")])
def test_budgets_that_are_not_levels_are_refused(epsilon):
    with pytest.raises(InputError, match="8-bit levels"):
        Budget(epsilon)


def test_clipped_pixels_pass_no_gradient():
    clean = torch.tensor([0.5, 0.5, 0.5, 0.99])
    images = torch.tensor([0.4, 0.52, 0.6, 1.01], requires_grad=True)
    Budget(16).clip(images, clean).sum().backward()
    assert images.grad.tolist() == [0, 1, 0, 0]


def test_nan_is_never_rounded_into_an_image():
    with pytest.raises(InputError, match="NaN"):
        Budget(16).enforce(torch.tensor([torch.nan]), torch.zeros(1, dtype=torch.uint8))


@pytest.mark.parametrize(("low", "high"), [(-2.1, 2.6), (0, 255)])
def test_other_ranges_are_refused_by_name(low, high):
    with pytest.raises(InputError, match=rf"\[{low}, {high}\]"):
        checked_levels(torch.linspace(low, high, 12).view(1, 3, 2, 2))


def test_resampling_error_is_tolerated():
    levels = checked_levels(torch.linspace(-3e-8, 1, 12).view(1, 3, 2, 2))
    assert (from_levels(levels).min(), from_levels(levels).max()) == (0, 1)
