import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spillover.data.datasets import NO_CLASS
from spillover.evaluation.rates import Seat, black_box_mean, summarise, wilson_interval
from spillover.evaluation.records import Records


def records(labels, targets, clean, predictions, images=None):
    """`clean` is (images, victims), and `predictions` is (images, goals, victims)."""
    n, prediction = len(labels), torch.tensor(predictions)[:, :, None]
    return Records(
        image=torch.tensor(images or range(n)),
        label=torch.tensor(labels),
        target=torch.tensor([targets] * n),
        linf=torch.full((n, len(targets), 1), 16),
        clean_prediction=torch.tensor(clean),
        prediction=prediction,
        still_listed=prediction < 0,
        **dict.fromkeys(("pixels", "gradients", "seconds"), torch.zeros(n)),
        **dict.fromkeys(("psnr", "ssim"), torch.zeros(n, len(targets))),
    )


def seat(name, white_box):
    return Seat(victim=name, weights=name, white_box=white_box)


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
    victims = [seat("own", True), seat("other", False)]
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
    mean, first, second = summarise(table, [seat("v", False)], ["adversarial"], [1, 2], 16)
    assert (first.target, first.asr, first.n_correct) == (1, 50, 3)
    assert (second.target, second.asr, second.n_correct) == (2, 25, 4)
    assert (mean.target, mean.asr, mean.n) == (None, 37.5, 4)
    assert mean.asr_on_correct == pytest.approx((100 / 3 + 25) / 2)


def test_joining_counts_a_padded_image_once():
    first = records([5, 3], [NO_CLASS], [[0], [0]], [[[0]], [[0]]], images=[2, 0])
    second = records([4, 3], [NO_CLASS], [[0], [0]], [[[0]], [[0]]], images=[1, 0])
    assert Records.join([first, second]).label.tolist() == [3, 4, 5]
