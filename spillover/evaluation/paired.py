"""Whether one run really beats another on the images that they share."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import signal, stats


def sign_flip_p_value(differences: Sequence[int]) -> float:
    """The exact two-sided chance of so large a total, were each image's sign a coin toss.

    A difference is one image's successes in one run less those in the other. With one trial an
    image, this is McNemar's exact test.
    """
    # The distribution of the sum of the positive differences' sizes.
    chances = np.ones(1)
    for size, count in Counter(abs(d) for d in differences if d).items():
        spaced = np.zeros(size * count + 1)
        spaced[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = signal.convolve(chances, spaced)
    totals = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return float(np.clip(chances[np.abs(totals) >= abs(sum(differences))].sum(), 0, 1))
