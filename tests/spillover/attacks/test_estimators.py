from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.interpolate import RBFInterpolator

from spillover.attacks.baselines import Baseline, LowerBoundQuantization, Transformed
from spillover.attacks.donors import donor_images
from spillover.attacks.estimators import (
    Admixed,
    AugmentedPaths,
    Flattened,
    GlobalLocal,
    IntegratedGradients,
    Neighbours,
    PatchOut,
    PerturbedOperators,
    Relevance,
    Spectra,
    VarianceTuned,
    Views,
)
from spillover.attacks.estimators.deformed import deform
from spillover.attacks.objective import Objective
from spillover.attacks.views import Affine, Crop, Flip, Identity
from tests.stand_ins import numbered_draws, objective_for, random_images


class Power(Objective):
    """L(z) = Σ zⁿ, whose integrals along a line are known. It notes what it is shown."""

    def gradient(self, inputs, leaves):
        self.shown.append(inputs.detach())
        return torch.autograd.grad((inputs**self.n).sum(), leaves)[0]


def power(n, x, chunk_size=64, model=None, classes=None):
    objective = objective_for(model, x, classes, chunk_size, kind=Power)
    objective.n, objective.shown = n, []
    return objective


class Grey(Baseline):
    def __call__(self, images, draws):
        return torch.full_like(images, 0.25)


@pytest.fixture
def x():
    return random_images(2, side=8)


def test_the_sum_converges_to_the_integral(x):
    # (x - b) ∫ c L'(b + c (x - b)) dc, for L = z³; the factor c is the release's.
    b, d = 0.25, x - 0.25
    integral = 3 * d * (b**2 / 2 + 2 * b * d / 3 + d**2 / 4)
    estimator = IntegratedGradients(
        view=Identity(), baseline=Grey(), transformations=0, baselines=1, points=200, position=0.5
    )
    torch.testing.assert_close(
        estimator(x, power(3, x), numbered_draws(2)), integral, atol=1e-5, rtol=0
    )


def test_the_position_factor_places_the_points(x):
    objective = power(2, x)
    estimator = IntegratedGradients(
        view=Identity(),
        baseline=LowerBoundQuantization(1),
        transformations=0,
        baselines=1,
        points=2,
        position=0.65,
    )
    estimator(x, objective, numbered_draws(2))
    torch.testing.assert_close(objective.shown[0], torch.cat([0.325 * x, 0.825 * x]))


def test_the_gradient_returns_to_the_images_frame_but_the_path_does_not(x):
    estimator = IntegratedGradients(
        view=Flip("vertical"),
        baseline=LowerBoundQuantization(1),
        transformations=1,
        baselines=1,
        points=1,
        position=0.5,
    )
    gradient = 0.5 * 2 * (0.5 * x)  # c L'(c x), whichever way up the view is
    expected = (gradient * x + gradient * x.flip(2)) / 2
    torch.testing.assert_close(estimator(x, power(2, x), numbered_draws(2)), expected)


def test_the_points_of_a_path_share_its_view_and_baseline(x):
    objective = power(2, x[:1])
    estimator = IntegratedGradients(
        view=Affine(),
        baseline=LowerBoundQuantization(),
        transformations=2,
        baselines=2,
        points=3,
        position=1,
    )
    estimator(x[:1], objective, numbered_draws(1))
    points = objective.shown[0].view(3, 2, 3, -1)  # view, baseline, point
    torch.testing.assert_close(points[:, :, 1], (points[:, :, 0] + points[:, :, 2]) / 2)
    torch.testing.assert_close(points[:, 0, 2], points[:, 1, 2])
    torch.testing.assert_close(points[0, 0, 2], x[0].flatten())
    assert not torch.allclose(points[:, 0, 0], points[:, 1, 0])


def test_chunks_bound_the_rows_and_change_nothing(x):
    estimator = IntegratedGradients(
        view=Affine(),
        baseline=LowerBoundQuantization(),
        transformations=6,
        baselines=2,
        points=2,
        position=0.65,
    )
    objective = power(3, x, chunk_size=6)
    chunked = estimator(x, objective, numbered_draws(2))
    assert max(map(len, objective.shown)) == 6
    assert sum(map(len, objective.shown)) == 2 * 28
    torch.testing.assert_close(chunked, estimator(x, power(3, x), numbered_draws(2)))


@pytest.mark.parametrize("baseline", [Grey(), Transformed(Flip("vertical"))])
def test_unweighted_gradients_integrate_to_the_change_in_loss(x, baseline):
    estimator = IntegratedGradients(
        view=Identity(),
        baseline=baseline,
        transformations=0,
        baselines=1,
        points=200,
        position=0.5,
        weighted=False,
    )
    expected = x**3 - baseline(x, None) ** 3
    torch.testing.assert_close(
        estimator(x, power(3, x), numbered_draws(2)), expected, atol=1e-5, rtol=0
    )


def test_scale_copies_halve_the_image(x):
    expected = sum(2 * x / 4**i for i in range(5)) / 5
    torch.testing.assert_close(Views(scales=5)(x, power(2, x), numbered_draws(2)), expected)


def test_ssas_gradient_stops_at_the_view(x):
    objective = power(2, x)
    estimate = Spectra(1, spread=0.5)(x, objective, numbered_draws(2))
    torch.testing.assert_close(estimate, 2 * objective.shown[0])


def test_vmi_adds_the_last_steps_variance(x):
    objective, estimator = power(3, x), VarianceTuned(Neighbours(4, 1.5))
    first, second = (estimator(x, objective, numbered_draws(2).fork(step)) for step in range(2))
    torch.testing.assert_close(first, 3 * x**2)
    torch.testing.assert_close(second, (3 * objective.shown[1].view(4, *x.shape) ** 2).mean(0))


def test_pgn_averages_each_neighbours_gradient_with_one_a_step_downhill(x):
    objective = power(2, x)
    objective.memory["stride"] = torch.full((2, 1, 1, 1), 0.1)
    estimate = Flattened(1, 3.0)(x, objective, numbered_draws(2))
    near, lower = objective.shown
    torch.testing.assert_close(lower, near - 0.1 * near / near.abs().mean((1, 2, 3), keepdim=True))
    torch.testing.assert_close(estimate, near + lower)


def test_admix_halves_the_sum_of_the_image_and_a_donor(x):
    objective = power(2, x[:1])
    Admixed(1, 3, 0.2)(x[:1], objective, numbered_draws(1))
    whole, half, quarter = objective.shown[0]
    torch.testing.assert_close(torch.stack([2 * half, 4 * quarter]), torch.stack([whole, whole]))
    donors = donor_images((8, 8), x.device)
    assert ((whole - x[0]) / 0.2 - donors).abs().amax((1, 2, 3)).min() < 1e-5


def test_decowas_warp_is_scipys_thin_plate_spline():
    side, offset = 33, torch.tensor([[0.2, -0.1]])
    axis = np.linspace(-1, 1, side)
    knots, pixels = (np.array(list(product(one, one))) for one in ((-1, 0, 1), axis))
    pull = RBFInterpolator(knots, np.eye(9)[4], kernel="thin_plate_spline")(pixels)
    # An image that holds each pixel's own x shows where the warp reads.
    ramp = ((2 * torch.arange(side) + 1) / side - 1).expand(1, 3, side, side)
    expected = torch.tensor(pixels[:, 1] + 0.2 * pull).view(side, side).float()
    torch.testing.assert_close(deform(ramp, offset)[0, 0, 4:-4, 4:-4], expected[4:-4, 4:-4])


def test_gra_blends_by_cosine(x):
    objective = power(2, x)
    estimate = Relevance(Neighbours(3, spread=200 / 16))(x, objective, numbered_draws(2))
    neighbours = objective.shown[1].view(3, *x.shape)
    assert 190 < (neighbours - x).abs().max() * 255 <= 200
    own, around = 2 * x, 2 * neighbours.mean(0)
    s = F.cosine_similarity(own.flatten(1), around.flatten(1)).view(-1, 1, 1, 1)
    torch.testing.assert_close(estimate, s * own + (1 - s) * around)


def test_ops_takes_its_noises_from_one_pool_at_every_step(x):
    objective, estimator = power(2, x[:1]), PerturbedOperators(Identity(), 3, 2, radii=[0.5, 1])
    for step in range(20):
        estimator(x[:1], objective, numbered_draws(1).fork(step))
    noises = (torch.cat(objective.shown) - x[0]).flatten(1) * 255
    assert torch.equal(noises[::2], noises[1::2])
    assert sorted(noises.unique(dim=0).abs().amax(1).round().tolist()) == [8] * 3 + [16] * 3


def test_pams_paths_end_where_the_two_leading_logits_meet():
    def model(images):  # They meet at a mean value of 0.05, so at r = 0.95 from white to black.
        brightness = images.mean((1, 2, 3))
        return torch.stack([brightness, 0.1 - brightness], 1)

    white = torch.ones(1, 3, 4, 4)
    objective = power(2, white, model=model)
    AugmentedPaths(scales=2, paths=2)(white, objective, numbered_draws(1))
    # Towards black the end is 0 for any r; towards grey the gap is least at r = 1.
    assert objective.shown[0][:, 0, 0, 0].tolist() == pytest.approx([0.5, 0.25, 0.75, 0.625])
    ends = AugmentedPaths(paths=2).path_ends(power(2, 0 * white, model=model))
    assert ends[1, 0].tolist() == pytest.approx([0.45] * 3)  # From black, at r = 0.9.


@pytest.mark.parametrize("through_mask", [False, True])
def test_patch_out_keeps_130_of_196_patches(through_mask):
    clean = torch.full((1, 3, 224, 224), 0.5)
    objective = power(2, clean)
    estimate = PatchOut(Views(), through_mask=through_mask, l2_weight=0.1)(
        clean + 0.25, objective, numbered_draws(1)
    )
    kept = objective.shown[0] == 0.75
    assert F.avg_pool2d(kept.float(), 16).eq(1).sum() == 3 * 130 == kept.sum() / 256
    expected = torch.where(kept, 1.5, 0.0 if through_mask else 1.0) + 0.1 / clean.numel() ** 0.5
    torch.testing.assert_close(estimate, expected)


def test_su_climbs_both_losses_and_their_features_similarity(surrogate):
    clean, classes = random_images(1), torch.tensor([3])
    delta = (0.05 * torch.randn_like(clean)).requires_grad_()
    both = torch.cat([clean, Crop(0.1)(clean, numbered_draws(1))]) + delta
    (features,) = surrogate.network.forward_intermediates(
        2 * both - 1, [3], intermediates_only=True
    )
    value = F.cross_entropy(surrogate(both), classes.repeat(2)) + 5 * F.cosine_similarity(
        *features.flatten(1), 0
    )
    estimator = GlobalLocal(Identity(), "layer3", 0.1, similarity_weight=5)
    estimate = estimator(
        clean + delta.detach(), objective_for(surrogate, clean, classes), numbered_draws(1)
    )
    torch.testing.assert_close(estimate, torch.autograd.grad(value, delta)[0], atol=1e-4, rtol=1e-3)
