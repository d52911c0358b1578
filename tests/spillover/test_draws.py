import torch
from scipy import stats

from spillover.draws import Draws, _splitmix
from tests.stand_ins import numbered_draws


def test_the_generator_is_splitmix64():
    # The reference implementation's first outputs for the seed 1234567.
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    outputs = _splitmix(torch.tensor([1234567]), torch.arange(3)).tolist()
    assert [output % 2**64 for output in outputs] == expected


def test_distributions():
    draws = numbered_draws(2000)
    assert stats.kstest(draws.uniform(5).flatten(), "uniform").pvalue > 0.01
    assert stats.kstest(draws.normal(5).flatten(), "norm").pvalue > 0.01
    assert stats.chisquare(draws.choice(7).bincount()).pvalue > 0.01


def test_successive_draws_and_forks_are_uncorrelated():
    draws = numbered_draws(4000)
    streams = [draws.fork(0), draws.fork(1), draws.fork(0).fork(0), draws, draws]
    correlation = torch.corrcoef(torch.cat([stream.uniform(2).T for stream in streams]))
    assert (correlation - torch.eye(10)).abs().max() < 0.06


def test_draws_follow_the_image_and_the_seed_but_not_the_batch():
    levels = torch.arange(36, dtype=torch.uint8).view(3, 3, 2, 2)
    together = Draws.for_images(0, levels).uniform(4)
    assert torch.equal(Draws.for_images(0, levels[2:]).uniform(4), together[2:])
    assert not torch.equal(together[0], together[1])
    assert not torch.equal(Draws.for_images(1, levels).uniform(4), together)
