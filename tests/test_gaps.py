"""Gaps are checked where they are nearly tight, so that an understated gap_ fails."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

from shiftproof import (
    DivergenceRegressor,
    EntropicWassersteinRegressor,
    MinimaxRegressor,
    WassersteinRegressor,
)
from shiftproof.minimax import baselines


def make_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    return X, X @ [2.0, -1.0, 0.0] + rng.normal(size=60)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        DivergenceRegressor(tail=0.1),
        WassersteinRegressor(0.5, loss="absolute_error"),
        EntropicWassersteinRegressor(1.0, loss="absolute_error"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fit_stopped_early_has_gap_that_bounds_suboptimality(model):
    X, y = make_data()
    optimum = clone(model).fit(X, y).objective_
    stopped = [clone(model).set_params(max_iter=max_iter).fit(X, y) for max_iter in (1, 2, 3)]
    error_ratio = max((fit.objective_ - optimum) / fit.gap_ for fit in stopped)
    assert error_ratio <= 1
    assert error_ratio > 0.1, "these gaps are too loose to detect one that is ten times too small"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fit_with_overestimated_baseline_has_valid_gap(monkeypatch):
    X, y = make_data()
    model, groups = MinimaxRegressor(baseline="plugin"), np.arange(60) % 2
    exact, plugin = clone(model).fit(X, y, groups=groups), baselines.compute_plugin_baselines

    def compute_inflated_baselines(*arguments):
        result, error = plugin(*arguments), np.array([0.1, 0.0])
        return replace(result, values=result.values + error, errors=result.errors + error)

    monkeypatch.setattr(baselines, "compute_plugin_baselines", compute_inflated_baselines)
    inexact = model.fit(X, y, groups=groups)
    suboptimality = np.max(inexact.risks_ - exact.baselines_) - exact.objective_
    assert 1e-3 < suboptimality <= inexact.gap_
