import torch
from hypothesis import given
from hypothesis import strategies as st

from spillover.attacks.baselines import LowerBoundQuantization
from tests.stand_ins import numbered_draws, random_images


@given(st.integers(1, 8), st.integers(0, 10**6), st.sampled_from([0.0, 0.01, 1.0]))
def test_lbq_is_never_above_its_input(regions, seed, contrast):
    images = random_images(3, seed=seed) * contrast
    baseline = LowerBoundQuantization(regions)(images, numbered_draws(3, seed))
    assert ((baseline >= 0) & (baseline <= images)).all()
    assert all(len(channel.unique()) <= regions for channel in baseline.flatten(0, 1))


def test_lbq_drops_each_value_to_the_edge_below_it():
    images, draws = random_images(1), numbered_draws(1)
    shares = torch.stack([draws.uniform(3)[0] for _ in range(3)], 1)
    baseline = LowerBoundQuantization(4)(images, numbered_draws(1))
    for channel, quantised, share in zip(images[0], baseline[0], shares, strict=True):
        low, high = channel.aminmax()
        edges = torch.cat([low[None], low + (high - low) * share.sort().values])
        assert torch.equal(quantised, edges[torch.bucketize(channel, edges, right=True) - 1])


def test_one_region_is_black():
    assert not LowerBoundQuantization(1)(random_images(1), numbered_draws(1)).any()
