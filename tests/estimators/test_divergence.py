import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.divergence import solve_divergence
from reference.losses import compute_ridge

from shiftproof import DivergenceClassifier, DivergenceRegressor

TASKS = ["squared_error", "absolute_error", "log_loss", "hinge", "multiclass"]


def make_data(task, n=60, d=3, seed=0, noise=0.7):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    scores = X @ rng.normal(size=(d, 3)) + noise * rng.normal(size=(n, 3))
    if task == "multiclass":
        return X, scores.argmax(axis=1)
    return X, scores[:, 0] if "error" in task else scores[:, 0] > np.median(scores[:, 0])


def make_estimator(task, **parameters):
    estimator_class = DivergenceRegressor if "error" in task else DivergenceClassifier
    return estimator_class(loss="log_loss" if task == "multiclass" else task, **parameters)


def compute_objective(model, *rows):
    return model.worst_case(*rows).value + compute_ridge(model.coef_, model.alpha)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("divergence", ["cvar", "chi2", "kl", "cressie_read"])
@settings(max_examples=4)
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([0.3, 0.05, 0.8]),
    k=st.sampled_from([3, 1.5]),
    alpha=st.sampled_from([0.1, 0]),
    fit_intercept=st.booleans(),
)
def test_fit_on_random_problem_matches_cvxpy(task, divergence, seed, size, k, alpha, fit_intercept):
    X, y = make_data(task, n=30, d=2, seed=seed, noise=1.5)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    parameters = {"tail": 1 - size, "radius": size, "k": k, "alpha": alpha}
    parameters |= {"divergence": divergence, "fit_intercept": fit_intercept}
    model = make_estimator(task, **parameters).fit(3 * X, y, weights)
    optimum, *_ = solve_divergence(3 * X, y, weights, loss=model.loss, **parameters)
    assert model.objective_ == pytest.approx(optimum, rel=1e-6, abs=1e-7)
    assert model.objective_ == pytest.approx(compute_objective(model, 3 * X, y, weights), rel=1e-10)
    assert model.gap_ <= 1e-8 * max(model.objective_, 1e-3)


@pytest.mark.parametrize(
    "ball", [{"tail": 1e-12}, *({"divergence": name, "radius": 1e12} for name in ("kl", "chi2"))]
)
def test_fit_with_huge_ball_minimises_largest_loss(ball):
    x = np.linspace(-1, 1, 41)
    # Chebyshev: the best line for x^2 on [-1, 1] is 1/2.
    line = DivergenceRegressor(**ball).fit(x[:, None], x**2)
    assert (line.coef_[0], line.intercept_, line.objective_) == pytest.approx(
        (0, 0.5, 0.25), abs=1e-7
    )
    classifier = DivergenceClassifier(**ball).fit(*make_data("log_loss"))
    assert not classifier.coef_.any()
    assert classifier.objective_ == pytest.approx(np.log(2))


@pytest.mark.parametrize("ball", [{"divergence": "kl", "radius": 3}, {"tail": 0.002}])
def test_fit_on_many_heavy_tailed_rows_takes_at_most_60_iterations(ball):
    X, y = make_data("squared_error", n=20_000)
    y = y + np.random.default_rng(1).standard_t(2, len(y))
    assert DivergenceRegressor(**ball).fit(X, y).n_iter_ <= 60


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("ball", [{"tail": 0.5}, {"tail": 0.05}, {"divergence": "kl"}])
def test_fit_on_rare_categories_has_small_gap(task, ball):
    rng = np.random.default_rng(0)
    X = np.eye(15)[np.minimum(rng.zipf(2, size=(400, 2)), 15) - 1].reshape(400, -1)
    model = make_estimator(task, **ball).fit(X, make_data(task, n=400)[1])
    assert model.gap_ <= 1e-8 * model.objective_


@pytest.mark.parametrize(
    "parameters", [{"divergence": "KL"}, {"tail": 0}, {"radius": -1}, {"k": 1}, {"alpha": np.nan}]
)
def test_fit_with_invalid_parameter_raises_and_names_it(parameters):
    with pytest.raises(ValueError, match=f"^{next(iter(parameters))} must"):
        DivergenceRegressor(**parameters).fit(*make_data("squared_error"))
