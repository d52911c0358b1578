from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spillover.evaluation.paired import holm, sign_flip_p_value


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_single_trials_give_mcnemars_exact_test(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert sign_flip_p_value([1] * wins + [-1] * losses + [0] * 7) == pytest.approx(
        expected, abs=1e-9
    )


@given(st.lists(st.integers(-4, 4), max_size=8))
def test_it_is_the_share_of_sign_patterns_that_are_as_extreme(differences):
    totals = [
        abs(np.dot(signs, differences)) for signs in product((1, -1), repeat=len(differences))
    ]
    expected = np.mean(np.array(totals) >= abs(sum(differences)))
    assert sign_flip_p_value(differences) == pytest.approx(expected)


def test_a_tiny_p_value_is_exact():
    expected = stats.binomtest(2000, 3000).pvalue
    assert sign_flip_p_value([2] * 2000 + [-2] * 1000) == pytest.approx(expected, rel=1e-6, abs=0)
    assert sign_flip_p_value([1] * 400 + [2] * 400) == pytest.approx(2.0**-799, rel=1e-6, abs=0)


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
