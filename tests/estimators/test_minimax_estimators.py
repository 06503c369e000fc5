import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles.objectives import compute_model_losses
from reference import minimax
from reference.losses import compute_ridge
from sklearn import config_context
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from shiftproof import MinimaxClassifier, MinimaxRegressor
from shiftproof.minimax import risks
from shiftproof.minimax.criteria import CRITERIA

parametrize_tasks = pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])


def make_data(task, seed=0, n=90, d=2):
    """Three groups of unequal size, slope and noise."""
    rng = np.random.default_rng(seed)
    groups, X = np.arange(n) % 6 // 2 * (np.arange(n) % 5 > 0), rng.normal(size=(n, d))
    signal = np.vecdot(X, rng.normal(size=(3, d))[groups]) / d
    y = signal + rng.normal(size=n) * (1 + groups)
    if task != "regression":
        y = np.digitize(y, [0.0] if task == "binary" else [-0.5, 0.5])
    return X, y, groups


def make_estimator(task, criterion="mro", **parameters):
    estimator_class = MinimaxRegressor if task == "regression" else MinimaxClassifier
    return estimator_class(
        criterion, **{"baseline": "plugin", "alpha": 0.0, "require_groups": False, **parameters}
    )


def solve_reference(fitted, X, y, importance, scales):
    """Return the optimal objective and the plug-in baselines."""
    targets = minimax.make_targets(importance)
    options = {name: getattr(fitted, name) for name in ("loss", "alpha", "fit_intercept")}
    baselines = np.zeros(len(targets))
    if fitted.criterion != "dro":
        baselines[:] = [minimax.solve_minimax(X, y, [target], **options)[0] for target in targets]
    return minimax.solve_minimax(X, y, targets, baselines, scales, **options)[0], baselines


def compute_reference_risks(fitted, X, y, importance):
    losses, targets = compute_model_losses(fitted, X, y), minimax.make_targets(importance)
    return minimax.compute_risks(losses, targets) + compute_ridge(fitted.coef_, fitted.alpha)


@parametrize_tasks
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    criterion=st.sampled_from(CRITERIA),
    alpha=st.sampled_from([0.0, 0.3]),
    fit_intercept=st.booleans(),
    kind=st.sampled_from(["groups", "normalised", "as given"]),
)
def test_fit_on_random_problem_matches_cvxpy(task, seed, criterion, alpha, fit_intercept, kind):
    X, y, groups = make_data(task, seed)
    raw_weights = np.random.default_rng(seed).poisson(1.5, (len(y), 3)) * [1.0, 0.5, 2.0]
    targets = {"groups": groups} if kind == "groups" else {"importance_weights": raw_weights}
    weights = {
        "groups": minimax.make_group_importance(groups),
        "normalised": minimax.normalise_importance(raw_weights),
        "as given": raw_weights,
    }[kind]
    scales = weights.max(axis=0) if criterion == "smro" else 1.0
    fitted = make_estimator(task, criterion, alpha=alpha, fit_intercept=fit_intercept)
    fitted.set_params(normalize=kind != "as given").fit(X, y, **targets)

    optimum, baselines = solve_reference(fitted, X, y, weights, scales)
    assert_allclose(fitted.objective_, optimum, atol=1e-6)
    assert_allclose(fitted.baselines_, baselines, atol=1e-6)
    assert_allclose(fitted.risks_, compute_reference_risks(fitted, X, y, weights), rtol=1e-10)
    assert_allclose(fitted.objective_, np.max(fitted.regrets_ / scales), atol=1e-12)
    assert 0 <= fitted.gap_ <= 1.01e-8 * np.max(fitted.risks_ / scales)


@parametrize_tasks
def test_fit_equals_erm_on_adversary_mixture(task):
    X, y, groups = make_data(task)
    scales = np.array([1.0, 2.0, 0.5])
    fitted = make_estimator(task, "smro", scale=scales).fit(X, y, groups=groups)
    mixed = minimax.make_group_importance(groups) @ (fitted.adversary_ / scales)
    assert_allclose(fitted.adversary_.sum(), 1)
    assert_allclose(make_estimator(task).fit(X, y, mixed).coef_, fitted.coef_, atol=1e-4)


def test_fit_with_moment_scale_matches_theorem_7():
    X, y, _ = make_data("regression")
    weights = np.exp(X @ [[0.0, 1.0, -0.5], [0.0, 0.5, 0.0]])
    weights /= weights.mean(axis=0)
    scales = np.sqrt(np.mean(weights**2, axis=0)) + weights.max(axis=0) / np.sqrt(len(y))
    fitted = make_estimator("regression", "smro", scale="moment").fit(
        X, y, importance_weights=weights
    )
    assert_allclose(fitted.objective_, np.max(fitted.regrets_ / scales))


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3])
def test_fit_with_inexact_baselines_has_valid_gap(tol):
    X, y, groups = make_data("binary")
    y[groups == 1] = X[groups == 1, 0] > 0
    exact = make_estimator("binary").fit(X, y, groups=groups)
    inexact = make_estimator("binary", tol=tol).fit(X, y, groups=groups)
    assert inexact.gap_ >= np.max(inexact.risks_ - exact.baselines_) - exact.objective_


def test_fit_with_column_only_in_inactive_target_takes_under_20_iterations():
    for seed in range(20):
        X, y, groups = make_data("regression", seed, d=4)
        X[:, 0] *= groups == 0
        assert make_estimator("regression", "dro", alpha=1e-6).fit(X, y, groups=groups).n_iter_ < 20


@parametrize_tasks
@pytest.mark.parametrize("rows_per_column", [1, 50])
def test_fit_with_sketched_hessians_attains_same_optimum(task, rows_per_column, monkeypatch):
    X, y, groups = make_data(task, n=900, d=3)
    exact = make_estimator(task).fit(X, y, groups=groups)
    monkeypatch.setattr(risks, "SUBSAMPLE_ROWS_PER_COLUMN", rows_per_column)
    assert_allclose(
        make_estimator(task).fit(X, y, groups=groups).objective_, exact.objective_, atol=1e-7
    )


@pytest.mark.parametrize(
    "names",
    [["c", "a", "b"], [70, -3, 5], [9, 2, 4], [2.5, 0.5, 1.5], np.array(["z", 1, "a"], object)],
)
@pytest.mark.parametrize("container", [np.array, list, pd.Categorical])
def test_fit_with_any_group_labels_is_unchanged(names, container):
    X, y, groups = make_data("regression")
    expected = MinimaxRegressor().fit(X, y, groups=groups)
    relabelled = MinimaxRegressor().fit(X, y, groups=container(np.array(names)[groups]))
    assert relabelled.groups_.tolist() == [names[1], names[2], names[0]]
    assert_allclose(relabelled.risks_, expected.risks_[[1, 2, 0]])


def test_fit_with_indicator_columns_equals_groups_and_records_column_names():
    X, y, groups = make_data("regression")
    columns = pd.get_dummies(np.array(["a", "b", "c"])[groups])
    fitted = MinimaxRegressor().fit(X, y, importance_weights=columns)
    assert fitted.groups_.tolist() == ["a", "b", "c"]
    assert_allclose(fitted.coef_, MinimaxRegressor().fit(X, y, groups=groups).coef_)


@pytest.mark.parametrize("name", ["groups", "importance_weights"])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_search_with_routing_passes_targets_without_explicit_request(name):
    X, y, groups = make_data("regression")
    targets = {name: groups if name == "groups" else minimax.make_group_importance(groups)}
    pipeline = make_pipeline(StandardScaler(), MinimaxRegressor())
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, {"minimaxregressor__alpha": [0.0]}, cv=2)
        search.fit(X, y, **targets)
    assert_allclose(
        search.predict(X), MinimaxRegressor().fit(X, y, **targets).predict(X), atol=1e-6
    )


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"loss": "absolute_error"}, {}, "is not differentiable"),
        ({"alpha": -1}, {}, "alpha must be"),
        ({"criterion": "smro", "scale": [1, 2]}, {"groups": [0, 1, 2]}, "one for each target"),
        ({}, {"groups": [0, 1]}, "groups has shape"),
        ({}, {"groups": ["a", np.nan, "b"]}, "missing label nan"),
        ({}, {"groups": [0, np.nan, 1]}, "missing label nan"),
        ({}, {"groups": pd.array(["a", None, "b"], "string")}, "missing label <NA>"),
        ({}, {"importance_weights": [[1, -1]] * 3}, "Negative values.*importance_weights"),
        ({}, {"importance_weights": [1, 1, 1]}, "importance_weights has shape"),
        ({}, {"groups": [0, 0, 1], "importance_weights": np.eye(3)}, "not both"),
    ],
)
def test_fit_with_invalid_input_raises_and_names_cause(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        MinimaxRegressor(**parameters).fit(np.eye(3), [1.0, 2.0, 4.0], **arguments)
