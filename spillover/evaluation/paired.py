"""Whether one run really beats another on the images that they share."""

from collections import Counter
from collections.abc import Sequence

import numpy as np


def sign_flip_p_value(differences: Sequence[int]) -> float:
    """The exact two-sided chance of so large a total, were each image's sign a coin toss.

    A difference is one image's successes in one run less those in the other. With one trial an
    image, this is McNemar's exact test.
    """
    from scipy import stats  # Slow to import, and only comparisons need it.

    # The distribution of the sum of the positive differences' sizes.
    chances = np.ones(1)
    for size, count in Counter(abs(d) for d in differences if d).items():
        spaced = np.zeros(size * count + 1)
        spaced[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, spaced)  # Directly: an FFT's noise would swamp small p.
    totals = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return float(np.clip(chances[np.abs(totals) >= abs(sum(differences))].sum(), 0, 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for the number of tests."""
    corrected, highest = list(p_values), 0.0
    for rank, place in enumerate(np.argsort(p_values, kind="stable")):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[place]))
        corrected[place] = highest
    return corrected
