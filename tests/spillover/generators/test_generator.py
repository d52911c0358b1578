import pytest
import torch
import torch.nn.functional as F

from spillover import InputError
from spillover.critic import Critic
from spillover.generators import Generator, GeneratorRecipe
from spillover.generators.network import ResidualNetwork
from spillover.generators.recipe import DESIGNS
from spillover.generators.training import (
    _distribution_loss,
    _symmetric_kl,
    three_views,
    training_loss,
)
from tests.stand_ins import numbered_draws, random_images


@pytest.fixture
def make(clip):
    def make(method):
        torch.manual_seed(0)
        targets = {1: "cat", 7: "dog"} if DESIGNS[method].condition else {1: "cat"}
        return Generator(GeneratorRecipe(targets, method, width=8, text_encoder=clip))

    return make


def test_the_backbone_has_the_published_size():
    convolutions = 2 * 49 * 3 * 64 + 2 * 9 * (64 * 128 + 128 * 256) + 12 * 9 * 256**2
    norms = 2 * (2 * 64 + 2 * 128 + 13 * 256)
    network = ResidualNetwork(64, 0, attention=False, dropout=0.5)
    assert sum(p.numel() for p in network.parameters()) == convolutions + norms + 3


@pytest.mark.parametrize("method", ["cgnc", "c-gsp", "gap"])
def test_perturbations_fit_the_budget_at_any_size(make, method):
    images = random_images(2, side=(35, 43))
    change = make(method).generate(images, torch.zeros(2, dtype=torch.long), 16 / 255) - images
    assert 4 / 255 < change.abs().max() <= 16.001 / 255


@pytest.mark.parametrize("method", ["cgnc", "c-gsp"])
def test_the_target_changes_the_image(make, method):
    first, second = (
        make(method)
        .eval()
        .generate(random_images(1).repeat(2, 1, 1, 1), torch.tensor([0, 1]), 16 / 255)
    )
    assert not torch.allclose(first, second)


@pytest.mark.parametrize("method", DESIGNS)
def test_the_loss_falls(make, surrogate, method):
    generator, images, losses = make(method), random_images(4), []
    optimizer = torch.optim.Adam(generator.network.parameters(), 2e-3)
    for _ in range(20):
        torch.manual_seed(0)
        loss = training_loss(
            generator,
            Critic(surrogate),
            images,
            numbered_draws(4),
            exemplars=random_images(4, seed=1),
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] - 0.01


def test_symmetric_kl_is_torchs_both_ways():
    p, q = torch.randn(2, 4, 10).log_softmax(2)
    expected = sum(
        F.kl_div(a, b, reduction="batchmean", log_target=True) for a, b in ((p, q), (q, p))
    )
    torch.testing.assert_close(_symmetric_kl(p, q), expected)


def test_three_views():
    images = random_images(8)
    plain, turned, augmented = three_views(images)
    assert plain is images
    for image, view in zip(images, turned, strict=True):
        assert any(view.equal(image.rot90(k, (1, 2))) for k in range(4))
    assert augmented.shape == images.shape
    assert not augmented.equal(images)


def test_single_target_methods_refuse_several():
    with pytest.raises(InputError, match="one target"):
        GeneratorRecipe({1: "cat", 7: "dog"}, "gap")


def test_ttp_has_two_neighbourhood_terms_each_over_one_norm():
    plain, turned, augmented, real = torch.randn(
        4, 3, 5, generator=torch.Generator().manual_seed(0)
    )
    expected = sum(_symmetric_kl(view, real) for view in (plain, turned, augmented))
    for view in (turned, augmented):
        ours = plain @ view.T / (plain.square().sum() * view.square().sum()).sqrt()
        expected += _symmetric_kl(ours, real @ real.T / real.square().sum())
    torch.testing.assert_close(_distribution_loss([plain, turned, augmented], real), expected)
