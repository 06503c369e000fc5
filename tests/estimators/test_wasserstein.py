import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference.losses import LOSSES
from reference.wasserstein import compute_objective, solve_wasserstein
from scipy import sparse
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from shiftproof import WassersteinClassifier, WassersteinRegressor

LOGISTIC_ORDER_2 = {"loss": "log_loss", "order": 2}
CONIC_CASES = [
    {"loss": "squared_error", "order": 2},
    {"loss": "absolute_error", "order": 1},
    {"loss": "absolute_error", "order": 2},
    {"loss": "log_loss", "order": 1},
    {"loss": "log_loss", "order": 1, "label_cost": 2.0},
    {"loss": "hinge", "order": 1},
    {"loss": "hinge", "order": 1, "label_cost": 2.0},
    {"loss": "hinge", "order": 2},
]
NORMS = [1, 2, np.inf]


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda c: "-".join(map(str, c.values())))


parametrize_all_cases = parametrize_cases([*CONIC_CASES, LOGISTIC_ORDER_2])


def is_regression(case):
    return case["loss"].endswith("error")


def make_estimator(case, **parameters):
    estimator_class = WassersteinRegressor if is_regression(case) else WassersteinClassifier
    return estimator_class(**{**case, **parameters})


def make_data(case, n_rows=40, n_columns=4, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * rng.uniform(0.5, 2, n_columns) + 0.5
    response = 2 * X[:, 0] - X[:, -1] + noise * rng.normal(size=n_rows)
    if is_regression(case):
        return X, response
    return X, np.where(response > np.quantile(response, 0.4), 1.0, -1.0)


def compute_reference(model, X, y, weights=None, **case):
    return compute_objective(model.coef_.ravel(), model.intercept_, X, y, weights, **case)


@parametrize_cases(CONIC_CASES)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 10_000),
    shape=st.sampled_from([(30, 3), (12, 1), (6, 9)]),
    radius=st.sampled_from([0.01, 0.1, 0.6]),
    norm=st.sampled_from(NORMS),
    fit_intercept=st.booleans(),
    degenerate=st.booleans(),
)
def test_fit_on_random_problem_matches_cvxpy(
    case, seed, shape, radius, norm, fit_intercept, degenerate
):
    X, y = make_data(case, *shape, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.2, 2, len(y))
    if degenerate:
        X = np.column_stack([np.round(X), np.round(X[:, 0]), np.full(len(y), 3.0)])
    case = {**case, "radius": radius, "norm": norm}
    model = make_estimator(case, fit_intercept=fit_intercept).fit(X, y, weights)
    optimum, coef, intercept = solve_wasserstein(X, y, weights, fit_intercept=fit_intercept, **case)
    assert model.objective_ == pytest.approx(optimum, rel=1e-6, abs=1e-7)
    assert model.objective_ == pytest.approx(
        compute_reference(model, X, y, weights, **case), abs=1e-9
    )
    assert (
        model.objective_ - model.gap_
        <= compute_objective(coef, intercept, X, y, weights, **case) + 1e-13
    )
    assert model.gap_ <= 1e-8 * max(model.objective_, 1e-3)


def make_timestamp_data(case):
    """Timestamps of order 1e8 whose difference predicts y, a predictive and a noise column."""
    X, y = make_data(case)
    start = 2.0**27 * X[:, 1]
    return np.column_stack([start, start + X[:, 0], X[:, 3], X[:, 2] / 100]), y


@parametrize_cases(CONIC_CASES)
@pytest.mark.parametrize("norm", [1, np.inf])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_fit_on_nearly_identical_columns_matches_cvxpy(case, norm, container):
    X, y = make_timestamp_data(case)
    case = {**case, "radius": 0.05, "norm": norm}
    model = make_estimator(case).fit(container(X), y)
    optimum, coef, _ = solve_wasserstein(X, y, whiten=True, **case)
    assert model.gap_ <= 1e-8 * model.objective_
    # A score is a difference of terms of order 1e8, so it keeps about seven digits.
    assert model.objective_ == pytest.approx(optimum, rel=1e-6)
    assert compute_reference(model, X, y, **case) == pytest.approx(optimum, rel=1e-6)
    assert (model.coef_.ravel()[-1] == 0) == (abs(coef[-1]) < 1e-4)
    for max_iter in (2, 5):
        with pytest.warns(ConvergenceWarning):
            stopped = make_estimator(case, max_iter=max_iter).fit(container(X), y)
        assert stopped.objective_ - stopped.gap_ <= optimum


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("radius", [1e-4, 1e-2])
@pytest.mark.parametrize("mismatch", [0, 2.0**-13])
def test_fit_with_column_equal_to_difference_of_columns_matches_cvxpy(norm, radius, mismatch):
    X, y = make_data(CONIC_CASES[0])
    start = 2.0**27 * X[:, 1]
    X = np.column_stack([start, start + X[:, 0], X[:, 0] + mismatch * X[:, 2]])
    case = {**CONIC_CASES[0], "radius": radius, "norm": norm}
    model = make_estimator(case).fit(X, y)
    optimum, *_ = solve_wasserstein(X, y, whiten=True, **case)
    assert model.objective_ == pytest.approx(optimum, rel=1e-6)


def test_fit_at_zero_radius_on_nearly_identical_columns_is_independent_of_norm():
    X, y = make_timestamp_data(CONIC_CASES[0])
    fits = [WassersteinRegressor(0.0, norm=norm).fit(X, y) for norm in NORMS]
    assert len({model.objective_ for model in fits}) == 1


@pytest.mark.parametrize("noise, two_maxima", [(4.0, False), (0.0, True)])
def test_fit_with_order_2_log_loss_matches_grid_search(noise, two_maxima):
    X, y = make_data(LOGISTIC_ORDER_2, 12, 1, noise)
    X += 0.3 * y[:, None] * two_maxima
    case = {**LOGISTIC_ORDER_2, "radius": 0.2}
    model = make_estimator(case).fit(X, y)
    solution = np.append(model.coef_, model.intercept_)
    assert (solution[0] ** 2 / (4 * model.multiplier_) > 2) == two_maxima
    assert model.objective_ == pytest.approx(compute_reference(model, X, y, **case), rel=1e-9)
    # The objective is convex, so a local search from the fit would find any better point.
    search = minimize(
        lambda point: compute_objective(point[:1], point[1], X, y, **case),
        solution,
        method="Nelder-Mead",
        options={"maxfev": 40},
    )
    assert search.fun >= model.objective_ - model.gap_ - 1e-12


@parametrize_all_cases
@pytest.mark.parametrize("norm", NORMS)
def test_worst_case_on_noiseless_data_attains_objective_minus_shortfall(case, norm):
    X, y = make_data(case, noise=0.0)
    weights = np.arange(len(y)) % 3
    model = make_estimator(case, radius=0.15, norm=norm).fit(X, y, weights)
    worst = model.worst_case(X, y, weights)
    assert_allclose(np.bincount(worst.origins, worst.weights, len(y)), weights / weights.sum())
    distances = np.linalg.norm(worst.atoms - X[worst.origins], norm, axis=1)
    distances += np.where(worst.labels == y[worst.origins], 0, model.label_cost)
    assert worst.weights @ distances**model.order <= 0.15**model.order * (1 + 1e-9)
    scores = worst.atoms @ model.coef_.ravel() + model.intercept_
    mean = worst.weights @ LOSSES[model.loss](scores, worst.labels)
    assert mean == pytest.approx(worst.value, rel=1e-11)
    assert mean + worst.shortfall == pytest.approx(model.objective_, rel=1e-11)
    assert worst.shortfall <= (1e-11 if worst.attained else 1.001e-8) * model.objective_


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_worst_case_on_separable_data_reports_unattained_supremum(loss):
    X, labels = np.array([[-2.0], [-1.0], [1.0], [2.0]]), np.array(["a", "a", "b", "b"])
    worst = WassersteinClassifier(loss=loss).fit(X, labels).worst_case(3 * X, labels)
    assert not worst.attained
    assert 0 < worst.shortfall < 2e-8 * worst.value
    assert_array_equal(worst.labels, labels[worst.origins])


@parametrize_all_cases
def test_multiplier_equals_derivative_of_optimum_in_budget(case):
    X, y = make_data(case)
    budgets = 0.1 ** case["order"] + np.array([-1e-6, 0, 1e-6])
    low, mid, high = (
        make_estimator(case, radius=b ** (1 / case["order"])).fit(X, y) for b in budgets
    )
    assert mid.multiplier_ == pytest.approx((high.objective_ - low.objective_) / 2e-6, rel=2e-3)


@parametrize_cases(CONIC_CASES)
def test_fit_with_l1_penalty_has_exact_zeros_where_cvxpy_does(case):
    X, y = make_data(case, 60, 10)
    case = {**case, "radius": 0.15, "norm": np.inf}
    is_zero = np.abs(solve_wasserstein(X, y, **case)[1]) < 1e-6
    assert 0 < is_zero.sum() < 10
    assert_array_equal(make_estimator(case).fit(X, y).coef_.ravel() == 0, is_zero)


@pytest.mark.parametrize("radius, order", [(0, 1), (1e-5, 1), (1e-5, 2)])
@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_fit_on_separable_badly_scaled_data_has_small_gap(loss, radius, order):
    model = WassersteinClassifier(radius, order=order, loss=loss)
    assert model.fit(*load_breast_cancer(return_X_y=True)).gap_ < 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_hinge_fit_on_rare_categories_matches_closed_form(seed):
    rng = np.random.default_rng(seed)
    X = sparse.csr_array(np.eye(40)[np.minimum(rng.zipf(1.5, 2000), 40) - 1])
    y = np.where(X @ rng.normal(size=40) + rng.logistic(size=2000) > 0, 1, -1)
    model = WassersteinClassifier(0, loss="hinge").fit(X, y)
    minority = np.minimum((y > 0) @ X, (y < 0) @ X).sum()
    assert model.objective_ == pytest.approx(2 * minority / 2000, rel=1e-8)


@pytest.mark.parametrize(
    "model, message",
    [
        (WassersteinRegressor(order=1), "no finite worst case"),
        (WassersteinRegressor(label_cost=1), "needs a classifier"),
        (WassersteinClassifier(order=2, label_cost=1), "only with order=1"),
        (WassersteinClassifier(label_cost=0), "label_cost must be"),
        (WassersteinClassifier(), "Only binary classification"),
        (WassersteinRegressor(order=3), "order must be"),
        (WassersteinRegressor(norm=3), "norm must be"),
        (WassersteinRegressor(radius=-1), "radius must be"),
        (WassersteinRegressor(radius=np.nan), "radius must be"),
        (WassersteinRegressor(loss="hinge"), "loss must be"),
    ],
)
def test_fit_with_invalid_parameters_raises_and_names_cause(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), [0, 1, 2])
