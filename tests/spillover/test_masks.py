import pytest
import torch

from spillover.masks import erase_squares
from tests.stand_ins import numbered_draws


@pytest.mark.parametrize(("side", "squares"), [(224, 9), (299, 16)])
def test_a_fifth_of_the_squares_is_erased(side, squares):
    clean = torch.ones(4, 1, side, side)
    erased = erase_squares(0 * clean, clean, 0.2, numbered_draws(4))
    assert erased.sum((1, 2, 3)).tolist() == [squares * 32**2] * 4
    assert not erased[0].equal(erased[1])
