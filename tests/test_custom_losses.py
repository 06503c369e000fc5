"""Losses defined outside the package are fitted correctly, or refused by the missing property."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.losses import solve_minimum
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp, xlogy
from sklearn.base import clone

from shiftproof import (
    DivergenceClassifier,
    DivergenceRegressor,
    EntropicWassersteinClassifier,
    EntropicWassersteinRegressor,
    MinimaxClassifier,
    MinimaxRegressor,
    WassersteinClassifier,
    WassersteinRegressor,
)
from shiftproof.losses import Loss, PiecewiseLinearLoss

N_SAMPLES, N_FEATURES = 40, 2
# Clarabel solves these problems to about 1e-8, so a tenfold margin covers its error and ours.
TOLERANCE = 1e-7
MAX_RELATIVE_GAP = 1.1e-8


class Huber(Loss):
    """Smooth and Lipschitz, with a constant other than one, and not homogeneous."""

    is_smooth = is_residual_based = True

    def __init__(self, delta):
        self.delta, self.slope_bounds = delta, (-delta, delta)

    def compute_value(self, scores, y):
        slope = np.clip(scores - y, *self.slope_bounds)
        return slope * (scores - y - slope / 2)

    def compute_derivatives(self, scores, y):
        return np.clip(scores - y, *self.slope_bounds), 1.0 * (abs(scores - y) < self.delta)

    def compute_conjugate(self, dual, y):
        return np.where(abs(dual) <= self.delta, dual * (y + dual / 2), np.inf)

    def build_expression(self, scores, y):
        return cp.huber(scores - y, self.delta) / 2


class Poisson(Loss):
    """Smooth, but neither Lipschitz nor a function of the residual."""

    is_smooth = True

    def compute_value(self, scores, y):
        return np.exp(scores) - y * scores + xlogy(y, y) - y

    def compute_derivatives(self, scores, y):
        return np.exp(scores) - y, np.exp(scores)

    def compute_conjugate(self, dual, y):
        rate = np.maximum(dual + y, 0)
        return np.where(dual + y >= 0, xlogy(rate, rate) - dual - xlogy(y, y), np.inf)

    def build_expression(self, scores, y):
        return cp.exp(scores) - cp.multiply(y, scores) + xlogy(y, y) - y


class SquaredHinge(Loss):
    """Smooth and margin-based, but not logistic."""

    is_smooth = is_margin_based = True

    def compute_value(self, scores, y):
        return np.maximum(1 - y * scores, 0) ** 2

    def compute_derivatives(self, scores, y):
        return -2 * y * np.maximum(1 - y * scores, 0), 2.0 * (y * scores < 1)

    def compute_conjugate(self, dual, y):
        return np.where(y * dual <= 0, y * dual + dual**2 / 4, np.inf)

    def build_expression(self, scores, y):
        return cp.square(cp.pos(1 - cp.multiply(y, scores)))


class Pinball(PiecewiseLinearLoss):
    """Piecewise linear, with slopes of unequal size."""

    def __init__(self, quantile):
        super().__init__(-quantile, 1 - quantile)

    def build_pieces(self, scores, y):
        return [(slope, slope * (scores - y)) for slope in self.slope_bounds]

    def build_expression(self, scores, y):
        return cp.maximum(*(piece for _, piece in self.build_pieces(scores, y)))


class TwoSidedHinge(Pinball):
    """Margin-based, with neither slope zero or one."""

    def __init__(self):
        PiecewiseLinearLoss.__init__(self, -2.0, 0.25, margin=0.5)

    def build_pieces(self, scores, y):
        return [(slope, slope * (cp.multiply(y, scores) - 0.5)) for slope in (-2.0, 0.25)]


class UndeclaredHuber(Huber):
    is_smooth = False


SMOOTH = [Huber(0.4), Poisson(), SquaredHinge()]
PIECEWISE_LINEAR = [Pinball(0.8), Pinball(0.3), TwoSidedHinge()]
ESTIMATORS = {
    "minimax": (MinimaxRegressor, MinimaxClassifier),
    "divergence": (DivergenceRegressor, DivergenceClassifier),
    "wasserstein": (WassersteinRegressor, WassersteinClassifier),
    "entropic": (EntropicWassersteinRegressor, EntropicWassersteinClassifier),
}
GROUPS = np.arange(N_SAMPLES) % 2


def make_data(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_SAMPLES, N_FEATURES))
    signal = X @ [1.0, -0.5] + 0.4 * GROUPS
    if isinstance(loss, Poisson):
        return X, 1.0 * rng.poisson(np.exp(signal))
    noisy = signal + 0.5 * rng.standard_t(3, size=N_SAMPLES)
    return X, np.sign(noisy) if loss.is_margin_based else 3 + 2 * noisy


def fit_model(family, loss, data=None, **parameters):
    model = ESTIMATORS[family][loss.is_margin_based](loss=loss, **parameters)
    metadata = {"groups": GROUPS} if family == "minimax" else {}
    return model.fit(*(data or make_data(loss)), **metadata)


def build_linear_model(loss):
    X, y = make_data(loss)
    coef = cp.Variable(N_FEATURES)
    return coef, X @ coef + cp.Variable(), y


def assert_certified_optimum(model, optimum, scale=None):
    scale = scale or optimum
    assert model.objective_ == pytest.approx(optimum, abs=TOLERANCE * max(scale, 1))
    assert model.gap_ <= MAX_RELATIVE_GAP * scale


@pytest.mark.parametrize("loss", SMOOTH, ids=repr)
def test_minimax_fit_with_smooth_loss_matches_cvxpy(loss):
    model = fit_model("minimax", loss, baseline="plugin", alpha=0.01)
    coef, scores, y = build_linear_model(loss)
    losses = loss.build_expression(scores, y)
    risks = [cp.mean(losses[group == GROUPS]) + 0.005 * cp.sum_squares(coef) for group in (0, 1)]
    baselines = [solve_minimum(risk) for risk in risks]
    assert_allclose(model.baselines_, baselines, rtol=0, atol=TOLERANCE)
    optimum = solve_minimum(cp.max(cp.hstack(risks) - np.array(baselines)))
    assert_certified_optimum(model, optimum, scale=model.risks_.max())


@pytest.mark.parametrize("loss", SMOOTH + PIECEWISE_LINEAR, ids=repr)
@pytest.mark.parametrize("divergence", ["cvar", "chi2"])
def test_divergence_fit_with_custom_loss_matches_cvxpy(loss, divergence):
    model = fit_model("divergence", loss, divergence=divergence, tail=0.8, radius=0.05, alpha=0.01)
    coef, scores, y = build_linear_model(loss)
    threshold = cp.Variable()
    excess = cp.pos(loss.build_expression(scores, y) - threshold)
    tail_term = {"cvar": cp.mean(excess) / 0.8, "chi2": cp.norm(excess) * np.sqrt(1.1 / N_SAMPLES)}
    optimum = solve_minimum(threshold + tail_term[divergence] + 0.005 * cp.sum_squares(coef))
    assert_certified_optimum(model, optimum)


@pytest.mark.parametrize("loss", [Huber(0.1), Huber(0.4), Huber(5.0), *PIECEWISE_LINEAR], ids=repr)
@pytest.mark.parametrize(
    ("radius", "norm", "dual_norm"), [(0, 2, 2), (0.2, 2, 2), (0.1, 1, "inf"), (0.5, np.inf, 1)]
)
def test_wasserstein_fit_of_order_1_with_lipschitz_loss_matches_cvxpy(
    loss, radius, norm, dual_norm
):
    model = fit_model("wasserstein", loss, radius=radius, norm=norm)
    coef, scores, y = build_linear_model(loss)
    penalty = radius * max(np.abs(loss.slope_bounds)) * cp.norm(coef, dual_norm)
    optimum = solve_minimum(cp.mean(loss.build_expression(scores, y)) + penalty)
    assert_certified_optimum(model, optimum)


@pytest.mark.parametrize("loss", PIECEWISE_LINEAR, ids=repr)
@pytest.mark.parametrize("radius", [0.02, 0.3])
def test_wasserstein_fit_of_order_2_with_asymmetric_slopes_matches_cvxpy(loss, radius):
    model = fit_model("wasserstein", loss, radius=radius, order=2)
    coef, scores, y = build_linear_model(loss)
    multiplier = cp.Variable()
    gain = cp.quad_over_lin(coef, 4 * multiplier)
    suprema = cp.maximum(
        *(piece + slope**2 * gain for slope, piece in loss.build_pieces(scores, y))
    )
    assert_certified_optimum(model, solve_minimum(multiplier * radius**2 + cp.mean(suprema)))


def test_wasserstein_fit_with_label_flips_and_two_sided_hinge_matches_cvxpy():
    loss = TwoSidedHinge()
    model = fit_model("wasserstein", loss, radius=0.05, label_cost=0.5)
    coef, scores, y = build_linear_model(loss)
    multiplier = cp.Variable()
    flipped = loss.build_expression(scores, -y) - 0.5 * multiplier
    objective = 0.05 * multiplier + cp.mean(cp.maximum(loss.build_expression(scores, y), flipped))
    assert_certified_optimum(model, solve_minimum(objective, [multiplier >= 2 * cp.norm(coef)]))


@pytest.mark.parametrize(
    ("loss", "order"),
    [(Huber(0.4), 1), (Huber(9.0), 1), *((loss, p) for loss in PIECEWISE_LINEAR for p in (1, 2))],
    ids=repr,
)
def test_wasserstein_worst_case_with_custom_loss_is_feasible_and_attains_objective(loss, order):
    X, y = make_data(loss)
    model = fit_model("wasserstein", loss, radius=0.03, order=order)
    worst = model.worst_case(X, y)
    distances = np.linalg.norm(worst.atoms - X[worst.origins], axis=1)
    assert worst.weights @ distances**order == pytest.approx(0.03**order)
    losses = loss.compute_value(worst.atoms @ model.coef_.ravel() + model.intercept_, worst.labels)
    assert worst.weights @ losses == pytest.approx(model.objective_, rel=TOLERANCE)


@pytest.mark.parametrize("loss", PIECEWISE_LINEAR, ids=repr)
def test_entropic_fit_with_asymmetric_slopes_matches_quadrature(loss):
    radius, epsilon, sigma = 0.3, 0.2, 0.05
    X, y = make_data(loss)
    X = X[:, :1]
    model = fit_model("entropic", loss, (X, y), radius=radius, epsilon=epsilon, sigma=sigma)
    displacements = np.linspace(-2.5, 2.5, 1001)[:, None]
    log_reference = -(displacements**2) / sigma - logsumexp(-(displacements**2) / sigma)

    def compute_dual(point):
        coef, intercept, multiplier = point
        gains = (
            loss.compute_value(coef * (X.T + displacements) + intercept, y)
            - multiplier * displacements**2
        )
        integrals = logsumexp(gains / epsilon + log_reference, axis=0)
        return multiplier * radius**2 + epsilon * integrals.mean()

    start = [model.coef_.item(), np.ravel(model.intercept_)[0], model.multiplier_]
    optimum = minimize(compute_dual, start, bounds=[(None, None)] * 2 + [(0, None)]).fun
    # The rectangle rule has an error of order spacing^2 = 2.5e-5 at the loss's breakpoint.
    assert model.objective_ == pytest.approx(optimum, abs=2.5e-5)
    assert model.objective_ == pytest.approx(compute_dual(start), abs=2.5e-5)
    assert model.gap_ <= MAX_RELATIVE_GAP * model.worst_case(X, y).mean_loss


ACCEPTED = [
    *(("divergence", loss, {}) for loss in SMOOTH + PIECEWISE_LINEAR),
    *(("wasserstein", loss, {}) for loss in [Huber(0.4), *PIECEWISE_LINEAR]),
    *(("wasserstein", loss, {"order": 2}) for loss in PIECEWISE_LINEAR),
    *(("entropic", loss, {}) for loss in PIECEWISE_LINEAR),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("family", "loss", "parameters"), ACCEPTED, ids=repr)
def test_fit_stopped_early_with_custom_loss_has_valid_gap(family, loss, parameters):
    model = fit_model(family, loss, **parameters)
    for max_iter in (1, 2, 4):
        stopped = clone(model).set_params(max_iter=max_iter).fit(*make_data(loss))
        assert stopped.objective_ - stopped.gap_ <= model.objective_ * (1 + 1e-12)


@pytest.mark.parametrize(("family", "loss", "parameters"), ACCEPTED, ids=repr)
def test_automatic_size_with_custom_loss_beats_constant_model(family, loss, parameters):
    X, y = make_data(loss)
    model = pickle.loads(pickle.dumps(fit_model(family, loss, **parameters)))
    constant = minimize_scalar(lambda score: loss.compute_value(score + 0 * y, y).mean())
    assert model.tail_ < 1 if family == "divergence" else model.radius_ > 0
    assert model.objective_ < constant.fun
    assert np.ptp(model.predict(X)) > 0


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("family", ["minimax", "divergence", "wasserstein"])
def test_fit_with_huber_loss_follows_unit_of_y(family, unit):
    X, y = make_data(Huber(0.4))
    parameters = {"baseline": "plugin"} if family == "minimax" else {}
    expected = fit_model(family, Huber(0.4), **parameters).objective_
    model = fit_model(family, Huber(0.4 * unit), (X, unit * (y + 1000)), **parameters)
    assert model.objective_ / unit**2 == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("family", "loss", "parameters", "missing"),
    [
        ("minimax", Pinball(0.8), {"baseline": "plugin"}, "is_smooth"),
        ("minimax", Huber(0.4), {}, "is_quadratic or is_logistic"),
        ("divergence", UndeclaredHuber(0.4), {}, "is_smooth or is_piecewise_linear"),
        ("wasserstein", UndeclaredHuber(0.4), {}, "is_smooth or is_piecewise_linear"),
        ("wasserstein", Poisson(), {}, "is_residual_based or is_margin_based"),
        ("wasserstein", SquaredHinge(), {}, "is_lipschitz"),
        ("wasserstein", Huber(0.4), {"order": 2}, "is_quadratic or is_logistic or is_piecewise"),
        ("wasserstein", Pinball(0.8), {"label_cost": 1.0}, "is_margin_based"),
        *(("entropic", loss, {}, "is_quadratic or is_logistic or is_piece") for loss in SMOOTH),
    ],
    ids=repr,
)
def test_fit_with_unsupported_loss_names_missing_property(family, loss, parameters, missing):
    with pytest.raises(ValueError, match=f"requires a loss with the property {missing}"):
        fit_model(family, loss, **parameters)


def test_fit_with_loss_of_other_task_raises():
    X, y = make_data(SquaredHinge())
    with pytest.raises(ValueError, match="is_margin_based"):
        DivergenceClassifier(loss=Huber(1.0)).fit(X, y)
    with pytest.raises(ValueError, match="requires a regression loss"):
        DivergenceRegressor(loss=SquaredHinge()).fit(X, y)


@pytest.mark.parametrize("arguments", [(0, 1), (-1, 0), (-1, -1, 1), (-1, np.inf), (-1, 0, 0)])
def test_piecewise_linear_loss_with_invalid_parameters_raises(arguments):
    with pytest.raises(ValueError, match="must be"):
        PiecewiseLinearLoss(*arguments)
