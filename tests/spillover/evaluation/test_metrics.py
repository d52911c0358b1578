import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spillover.evaluation.metrics import (
    NO_CLASS,
    RecordKeeper,
    Records,
    Victim,
    black_box_mean,
    summarise,
    wilson_interval,
)


def records(labels, targets, clean, predictions, images=None):
    """`clean` is (images, victims), and `predictions` is (images, goals, victims)."""
    n = len(labels)
    return Records(
        torch.tensor(images or range(n)),
        torch.zeros(n),
        torch.tensor(labels),
        torch.tensor([targets] * n),
        torch.full((n, len(targets), 1), 16),
        *torch.zeros(2, n, len(targets)),
        torch.tensor(clean),
        torch.tensor(predictions)[:, :, None],
    )


@given(st.integers(1, 5000), st.floats(0, 1))
def test_wilson_interval_matches_scipy(n, share):
    hits = round(share * n)
    expected = stats.binomtest(hits, n).proportion_ci(method="wilson")
    assert wilson_interval(100 * hits / n, n) == pytest.approx(
        [100 * end for end in expected], abs=1e-9
    )


def test_untargeted_rates_and_the_black_box_mean():
    table = records(
        labels=[0, 0, 0, 0],
        targets=[NO_CLASS],
        clean=[[0, 0], [0, 0], [0, 0], [0, 5]],
        predictions=[[[1, 1]], [[1, 0]], [[1, 0]], [[1, 5]]],
    )
    victims = [Victim("own", "own", True), Victim("other", "other", False)]
    own, other = results = summarise(table, victims, ["adversarial"], [], 16)
    assert (own.clean_accuracy, own.asr, own.asr_on_correct) == (100, 100, 100)
    assert (other.clean_accuracy, other.asr, other.n_correct) == (75, 50, 3)
    assert other.asr_on_correct == pytest.approx(100 / 3)
    assert black_box_mean(results) == 50


def test_images_already_of_the_target_count_in_asr_but_not_on_correct():
    table = records(
        labels=[1, 0, 0, 0],
        targets=[1, 2],
        clean=[[1], [0], [0], [0]],
        predictions=[[[1], [2]], [[1], [7]], [[0], [0]], [[7], [0]]],
    )
    mean, first, second = summarise(table, [Victim("v", "v", False)], ["adversarial"], [1, 2], 16)
    assert (first.target, first.asr, first.n_correct) == (1, 50, 3)
    assert (second.target, second.asr, second.n_correct) == (2, 25, 4)
    assert (mean.target, mean.asr, mean.n) == (None, 37.5, 4)
    assert mean.asr_on_correct == pytest.approx((100 / 3 + 25) / 2)


def test_the_keeper_counts_a_padded_image_once_and_starts_afresh():
    keeper = RecordKeeper()
    keeper.update(records([5, 3], [NO_CLASS], [[0], [0]], [[[0]], [[0]]], images=[2, 0]))
    keeper.update(records([4, 3], [NO_CLASS], [[0], [0]], [[[0]], [[0]]], images=[1, 0]))
    assert keeper.collect().label.tolist() == [3, 4, 5]
    keeper.update(records([9], [NO_CLASS], [[0]], [[[0]]]))
    assert keeper.collect().prediction.shape == (1, 1, 1, 1)
