from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spillover.evaluation.paired import sign_flip_p_value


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
