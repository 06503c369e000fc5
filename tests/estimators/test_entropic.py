"""The entropic estimators, against brute-force quadrature and on hard inputs."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import entropic
from reference.losses import LOSSES
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from shiftproof import (
    EntropicWassersteinClassifier,
    EntropicWassersteinRegressor,
    WassersteinClassifier,
    WassersteinRegressor,
)

parametrize_losses = pytest.mark.parametrize("loss", list(LOSSES))


def make_entropic(loss, radius=0.3, **options):
    estimator_class = (
        EntropicWassersteinRegressor if "error" in loss else EntropicWassersteinClassifier
    )
    return estimator_class(radius, loss=loss, **options)


def make_exact(loss, radius):
    estimator_class = WassersteinRegressor if "error" in loss else WassersteinClassifier
    return estimator_class(radius, order=2, loss=loss)


def make_data(loss, n=30, d=3, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = X @ rng.normal(1, 0.5, size=d) + 0.5 + noise * rng.normal(size=n)
    return X, y if "error" in loss else np.where(y > np.quantile(y, 0.4), 1.0, -1.0)


def get_parameters(model):
    names = "radius", "epsilon", "delta", "sigma"
    return dict(zip(names, (model.radius, model.epsilon_, model.delta, model.sigma_), strict=True))


def compute_reference(model, X, y, weights=None, method=entropic.compute_objective):
    return method(
        model.coef_, model.intercept_, X, y, weights, loss=model.loss, **get_parameters(model)
    )


@parametrize_losses
@pytest.mark.parametrize("epsilon", [1e-8, 10.0])
def test_objective_at_extreme_epsilon_matches_quadrature(loss, epsilon):
    X, y = make_data(loss)
    model = make_entropic(loss, epsilon=epsilon, sigma=0.1).fit(X, y)
    assert model.objective_ == pytest.approx(compute_reference(model, X, y), abs=1e-8)


@settings(max_examples=10)
@given(
    loss=st.sampled_from(list(LOSSES)),
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(3, 20), st.integers(1, 6)),
    exponents=st.tuples(st.floats(-2, 0.5), st.floats(-8, 1), st.floats(-1, 0)),
    delta=st.sampled_from([0.0, 1e-3, 0.1]),
    fit_intercept=st.booleans(),
)
def test_objective_on_random_problem_matches_quadrature(
    loss, seed, shape, exponents, delta, fit_intercept
):
    X, y = make_data(loss, *shape, seed)
    weights = np.random.default_rng(seed).uniform(0.1, 1, len(y))
    radius, epsilon, sigma_fraction = 10.0 ** np.array(exponents)
    options = {"epsilon": epsilon, "delta": delta, "sigma": sigma_fraction * radius**2 / shape[1]}
    model = make_entropic(loss, radius, fit_intercept=fit_intercept, **options).fit(X, y, weights)
    assert model.objective_ == pytest.approx(compute_reference(model, X, y, weights), abs=1e-7)


@parametrize_losses
def test_objective_with_two_features_matches_grid_sum(loss):
    X, y = make_data(loss, n=6, d=2)
    model = make_entropic(loss, 0.4, epsilon=0.3, delta=0.05, sigma=0.3).fit(X, y)
    assert model.multiplier_ > 0
    assert model.objective_ == pytest.approx(
        compute_reference(model, X, y, method=entropic.compute_grid_objective), abs=1e-6
    )


@parametrize_losses
@pytest.mark.parametrize("options", [{"epsilon": 0.05}, {"epsilon": 0.0, "delta": 0.02}])
def test_fit_is_stationary_point_of_reference_dual(loss, options):
    X, y = make_data(loss, d=2)
    model = make_entropic(loss, 0.15, tol=1e-12, **options).fit(X, y)

    def compute_dual(point):
        scores, norm = X @ point[:2] + point[2], np.linalg.norm(point[:2])
        return entropic.compute_dual(
            point[3], loss, scores, y, np.full(30, 1 / 30), norm, 2, **get_parameters(model)
        )

    point = np.hstack([model.coef_.ravel(), model.intercept_, model.multiplier_])
    gradient = [
        (compute_dual(point + step) - compute_dual(point - step)) / 2e-5
        for step in 1e-5 * np.eye(4)
    ]
    np.testing.assert_allclose(gradient, 0, atol=1e-6)


@parametrize_losses
@pytest.mark.parametrize("options", [{}, {"epsilon": 1e-6}, {"epsilon": 0.0, "delta": 1e-3}])
def test_fit_stopped_early_has_valid_gap(loss, options):
    X, y = make_data(loss, noise=0.3)
    converged = make_entropic(loss, **options).fit(X, y)
    assert 0 <= converged.gap_ <= 2e-8 * converged.worst_case(X, y).mean_loss
    with pytest.warns(ConvergenceWarning):
        make_entropic(loss, max_iter=1, **options).fit(X, y)
    for max_iter in (1, 2, 3, 5, 9):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = make_entropic(loss, max_iter=max_iter, **options).fit(X, y)
        assert model.objective_ == pytest.approx(model.worst_case(X, y).objective, abs=1e-8)
        assert model.objective_ - model.gap_ <= converged.objective_ + 1e-13


@parametrize_losses
@pytest.mark.parametrize("case", ["noisy", "perfect", "small column", "wide"])
def test_fit_with_default_parameters_has_active_radius_constraint(loss, case):
    X, y = make_data(loss, d=40 if case == "wide" else 3, noise=float(case != "perfect"))
    X[:, 0] *= 1e-6 if case == "small column" else 1
    models = [make_entropic(loss, radius).fit(X, y) for radius in (0.1, 0.2, 0.4)]
    for model in models:
        assert model.multiplier_ > 0
        assert model.worst_case(X, y).cost == pytest.approx(model.radius**2)
    assert np.all(np.diff([model.objective_ for model in models]) > 0)


@parametrize_losses
def test_fit_with_small_sigma_has_inactive_radius_constraint(loss):
    X, y = make_data(loss)
    small, large = (make_entropic(loss, r, epsilon=5.0, sigma=0.01).fit(X, y) for r in (1.0, 2.0))
    assert small.multiplier_ == large.multiplier_ == 0
    assert small.objective_ == pytest.approx(large.objective_)
    assert small.objective_ == pytest.approx(compute_reference(small, X, y), abs=1e-8)


@parametrize_losses
def test_fit_equals_erm_at_zero_radius_and_is_constant_at_huge_radius(loss):
    X, y = make_data(loss, n=60)
    erm = make_exact(loss, 0.0).fit(X, y)
    for radius in (0.0, 1e-25, 1e-9):
        model = make_entropic(loss, radius).fit(X, y)
        assert model.objective_ == pytest.approx(erm.objective_, rel=1e-7)
    np.testing.assert_array_equal(
        make_entropic(loss, 0.0).fit(X, y).worst_case(X, y).sample()[0], X
    )
    for options in ({}, {"epsilon": 1e-3}, {"epsilon": 0.0, "delta": 1.0}):
        constant = make_entropic(loss, 1e6, **options).fit(X, y)
        assert not constant.coef_.any()
        assert constant.objective_ == pytest.approx(make_exact(loss, 1e6).fit(X, y).objective_)


@parametrize_losses
def test_fit_with_delta_far_above_squared_radius_equals_erm(loss):
    X, y = make_data(loss, n=60)
    model = make_entropic(loss, 1e-9, epsilon=0.0, delta=1.0).fit(X, y)
    assert model.objective_ == pytest.approx(make_exact(loss, 0.0).fit(X, y).objective_, rel=1e-7)


def test_fit_with_epsilon_whose_rounding_error_exceeds_risk_warns():
    with pytest.warns(ConvergenceWarning):
        make_entropic("log_loss", epsilon=1e20).fit(*make_data("log_loss"))


@parametrize_losses
@pytest.mark.parametrize("options", [{"epsilon": 1e-6}, {"epsilon": 0.2, "delta": 0.05}])
def test_worst_case_samples_match_transport_cost_and_mean_loss(loss, options):
    X, y = make_data(loss, n=20)
    model = make_entropic(loss, 0.5, **options).fit(X, y)
    worst = model.worst_case(X, y)
    assert worst.cost + model.delta * worst.divergence == pytest.approx(0.25)
    assert worst.mean_loss - model.epsilon_ * worst.divergence == pytest.approx(model.objective_)
    draws = worst.sample(1500, random_state=1)
    losses = LOSSES[loss](draws @ model.coef_.ravel() + model.intercept_, y)
    for values, mean in ((losses, worst.mean_loss), (np.sum((draws - X) ** 2, -1), worst.cost)):
        means = values @ worst.weights
        assert abs(means.mean() - mean) < 4.5 * means.std() / np.sqrt(len(means))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(worst)).sample(2), worst.sample(2))
    with pytest.raises(ValueError, match="GB"):
        worst.sample(10**9)


@parametrize_losses
def test_fit_gives_duplicate_columns_equal_coefficients_and_constant_column_zero(loss):
    X, y = make_data(loss)
    X = np.column_stack([X, X[:, 0], np.full(len(y), 7.0)])
    coef = make_entropic(loss).fit(X, y).coef_.ravel()
    assert coef[0] == pytest.approx(coef[3])
    assert coef[4] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_fit_on_constant_response_is_exact(loss):
    model = make_entropic(loss).fit(make_data(loss)[0], np.full(30, 2.0))
    assert (model.coef_.any(), model.intercept_, model.objective_) == (False, 2.0, 0.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": -1}, "radius"),
        ({"radius": 1e-200}, "radius"),
        ({"epsilon": np.nan}, "epsilon"),
        ({"epsilon": 0}, r"use WassersteinClassifier\(order=2\)"),
        ({"delta": np.inf}, "delta"),
        ({"sigma": 0}, "sigma"),
        ({"loss": "squared_error"}, "loss"),
    ],
)
def test_fit_with_invalid_parameter_raises_and_names_it(options, message):
    with pytest.raises(ValueError, match=message):
        EntropicWassersteinClassifier(**options).fit(*make_data("hinge"))


def test_fit_on_three_classes_and_worst_case_before_fit_raise():
    X, y = make_data("hinge")
    with pytest.raises(ValueError, match="Only binary"):
        make_entropic("log_loss").fit(X, np.arange(len(y)) % 3)
    with pytest.raises(NotFittedError):
        make_entropic("log_loss").worst_case(X, y)
