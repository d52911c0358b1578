import pytest
import torch

from spillover.attacks.baselines import Baseline, LowerBoundQuantization
from spillover.attacks.estimators import IntegratedGradients
from spillover.attacks.views import Affine, Flip, Identity
from tests.stand_ins import numbered_draws, random_images


class Power:
    """L(z) = Σ zⁿ, whose integrals along a line are known. It notes what it is shown."""

    def __init__(self, n):
        self.n, self.shown = n, []

    def gradient(self, inputs, leaves):
        self.shown.append(inputs.detach())
        return torch.autograd.grad((inputs**self.n).sum(), leaves)[0]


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
    estimator = IntegratedGradients(Identity(), Grey(), 0, 1, points=200, position=0.5)
    torch.testing.assert_close(
        estimator(x, Power(3), numbered_draws(2), 64), integral, atol=1e-5, rtol=0
    )


def test_the_position_factor_places_the_points(x):
    objective = Power(2)
    estimator = IntegratedGradients(Identity(), LowerBoundQuantization(1), 0, 1, 2, position=0.65)
    estimator(x, objective, numbered_draws(2), 4)
    torch.testing.assert_close(objective.shown[0], torch.cat([0.325 * x, 0.825 * x]))


def test_the_gradient_returns_to_the_images_frame_but_the_path_does_not(x):
    estimator = IntegratedGradients(Flip("vertical"), LowerBoundQuantization(1), 1, 1, 1, 0.5)
    gradient = 0.5 * 2 * (0.5 * x)  # c L'(c x), whichever way up the view is
    expected = (gradient * x + gradient * x.flip(2)) / 2
    torch.testing.assert_close(estimator(x, Power(2), numbered_draws(2), 8), expected)


def test_the_points_of_a_path_share_its_view_and_baseline(x):
    objective = Power(2)
    estimator = IntegratedGradients(Affine(), LowerBoundQuantization(), 2, 2, points=3, position=1)
    estimator(x[:1], objective, numbered_draws(1), 64)
    points = objective.shown[0].view(3, 2, 3, -1)  # view, baseline, point
    torch.testing.assert_close(points[:, :, 1], (points[:, :, 0] + points[:, :, 2]) / 2)
    torch.testing.assert_close(points[:, 0, 2], points[:, 1, 2])
    torch.testing.assert_close(points[0, 0, 2], x[0].flatten())
    assert not torch.allclose(points[:, 0, 0], points[:, 1, 0])


def test_chunks_bound_the_rows_and_change_nothing(x):
    estimator = IntegratedGradients(Affine(), LowerBoundQuantization(), 6, 2, 2, 0.65)
    objective = Power(3)
    chunked = estimator(x, objective, numbered_draws(2), 6)
    assert max(map(len, objective.shown)) == 6
    assert sum(map(len, objective.shown)) == 2 * 28
    torch.testing.assert_close(chunked, estimator(x, Power(3), numbered_draws(2), 100))
