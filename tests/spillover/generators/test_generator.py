import pytest
import torch
import torch.nn.functional as F

from spillover import InputError
from spillover.generators import Generator, GeneratorRecipe
from spillover.generators.network import ResidualNetwork
from spillover.generators.recipe import METHODS
from spillover.generators.training import _symmetric_kl, three_views, training_loss
from tests.stand_ins import numbered_draws, random_images


@pytest.fixture
def make(clip):
    def make(method):
        torch.manual_seed(0)
        targets = {1: "cat", 7: "dog"} if METHODS[method].condition else {1: "cat"}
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
    change = make(method)(images, torch.zeros(2, dtype=torch.long)) - images
    assert 4 / 255 < change.abs().max() <= 16.001 / 255


@pytest.mark.parametrize("method", ["cgnc", "c-gsp"])
def test_the_target_changes_the_image(make, method):
    first, second = make(method).eval()(random_images(1).repeat(2, 1, 1, 1), torch.tensor([0, 1]))
    assert not torch.allclose(first, second)


@pytest.mark.parametrize("method", METHODS)
def test_the_loss_falls(make, surrogate, method):
    generator, images, losses = make(method), random_images(4), []
    optimizer = torch.optim.Adam(generator.network.parameters(), 2e-3)
    for _ in range(20):
        torch.manual_seed(0)
        loss = training_loss(
            generator, surrogate, images, numbered_draws(4), 0, random_images(4, seed=1)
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
