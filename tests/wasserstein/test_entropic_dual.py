"""The entropic dual's derivatives and bounds, against finite differences and direct quadrature."""

import numpy as np
import pytest
from scipy.special import logsumexp

from shiftproof.linalg.design import Design
from shiftproof.losses import LOSSES
from shiftproof.wasserstein.entropic.ball import EntropicBall
from shiftproof.wasserstein.entropic.dual import DualPoint, DualProblem, QuadraticModel
from shiftproof.wasserstein.entropic.logistic import compute_smoothed_log_loss, integrate_log_loss
from shiftproof.wasserstein.entropic.smoothed_loss import MarginForm

LIPSCHITZ_LOSSES = ["log_loss", "hinge", "absolute_error"]
# Central differences then have a truncation error near 1e-10 and a rounding error near 1e-11.
DIFFERENCE_STEP = 1e-5


def make_dual_problem(loss, ball, n_rows=12):
    """Return a problem whose points are (two coefficients, intercept, multiplier, smoothing)."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n_rows, 2)), rng.dirichlet(np.ones(n_rows))
    y = np.sign(X[:, 0] + rng.normal(size=n_rows))
    return DualProblem.from_data(
        Design.from_data(X, weights), MarginForm.from_loss(LOSSES[loss], y, weights), ball
    )


@pytest.mark.parametrize("loss", LIPSCHITZ_LOSSES)
def test_quadratic_model_derivatives_match_central_differences(loss):
    problem = make_dual_problem(loss, EntropicBall(0.7, 0.05, 0.1, 0.4, 2))
    point = np.array([1.5, -0.7, 0.2, 0.3, 0.1])
    model = QuadraticModel(DualPoint(problem, point), 0.0)
    for index, step in enumerate(DIFFERENCE_STEP * np.eye(len(point))):
        forward, backward = DualPoint(problem, point + step), DualPoint(problem, point - step)
        gradient_change = (
            QuadraticModel(forward, 0.0).gradient - QuadraticModel(backward, 0.0).gradient
        )
        np.testing.assert_allclose(
            model.hessian[:-1, index], gradient_change / (2 * DIFFERENCE_STEP), atol=1e-6
        )
        if index < len(model.gradient):
            slope = (forward.value - backward.value) / (2 * DIFFERENCE_STEP)
            assert model.gradient[index] == pytest.approx(slope, abs=1e-8)


# The integrand can be bimodal for a Moreau parameter above 4.
@pytest.mark.parametrize("moreau_parameter", [0.01, 3.9, 4.0, 4.1, 50.0])
@pytest.mark.parametrize("temperature", [1e-8, 1e-3, 10.0])
def test_smoothed_log_loss_matches_riemann_sum_for_unimodal_and_bimodal_integrands(
    moreau_parameter, temperature
):
    distances = np.append(0.0, np.geomspace(1e-9, 80, 1500))
    _, interpolated = compute_smoothed_log_loss(distances, moreau_parameter, temperature)
    direct = integrate_log_loss(distances, moreau_parameter, temperature)
    np.testing.assert_allclose(interpolated[0], direct[0], rtol=0, atol=1e-10)

    standard_deviation = np.sqrt(moreau_parameter * temperature)
    step = min(standard_deviation / 2, 0.3)
    displacements = np.arange(
        -moreau_parameter - 10 * standard_deviation, 10 * standard_deviation, step
    )
    for row in (0, 700, 1200):
        losses = np.logaddexp(0, -(distances[row] + moreau_parameter / 2 + displacements))
        log_sum = logsumexp((losses - displacements**2 / (2 * moreau_parameter)) / temperature)
        expected = temperature * (log_sum + np.log(step / standard_deviation / np.sqrt(2 * np.pi)))
        assert interpolated[0, row] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("loss", LIPSCHITZ_LOSSES)
@pytest.mark.parametrize(
    "ball", [EntropicBall(0.3, 0.01, 0.0, 0.09, 2), EntropicBall(0.3, 0.0, 0.02, 0.2, 2)]
)
def test_compute_lower_bound_at_random_points_is_below_every_dual_value(loss, ball):
    problem, rng = make_dual_problem(loss, ball), np.random.default_rng(1)
    point, values, bounds = np.array([0.5, 0.0, 0.0, 1.0, 1e-3]), [], []
    for noise_scale in np.geomspace(1, 1e-3, 80):
        trial = point * np.exp(noise_scale * rng.normal(size=5))
        trial[:3] += noise_scale * rng.normal(size=3)
        model = QuadraticModel(DualPoint(problem, trial), 1e-3)
        step = model.compute_step()
        bounds.append(model.compute_lower_bound(step, problem.design.compute_scores(step[:3])))
        values.append(DualPoint(problem, np.append(trial[:4], 0.0)).value)
        point = trial if values[-1] == min(values) else point
    # The best bound must also improve on the trivial one, the value for the zero loss.
    assert ball.zero_loss_coupling.value + 0.05 < max(bounds) <= min(values)
