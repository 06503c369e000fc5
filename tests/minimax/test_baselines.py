import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles.grouped import EVERY_LOSS, LOSSES, make_group_targets, make_grouped_sample
from scipy import optimize, sparse, special

from shiftproof.linalg.design import Design
from shiftproof.minimax import baselines


def compute_baselines(X, y, groups, n_classes, alpha):
    design = Design.from_data(X)
    start = np.zeros((design.size, 3) if n_classes == 3 else design.size)
    members = make_group_targets(groups).iterate_members()
    return baselines.compute_plugin_baselines(
        design, LOSSES[n_classes], y, members, alpha, start, 1e-9
    )


def compute_reference_risk(X, y, n_classes, alpha):
    def compute_risk(parameters):
        theta = parameters.reshape(X.shape[1] + 1, -1)
        scores = X @ theta[1:] + theta[0]
        if n_classes == 3:
            losses = -special.log_softmax(scores, axis=1)[np.arange(len(y)), y]
        else:
            losses = (scores[:, 0] - y) ** 2 if n_classes == 1 else np.logaddexp(0, -y * scores.T)
        return losses.mean() + alpha / 2 * np.sum(theta[1:] ** 2)

    start = np.zeros((X.shape[1] + 1) * (3 if n_classes == 3 else 1))
    return optimize.minimize(compute_risk, start, jac="3-point", tol=1e-9).fun


@EVERY_LOSS
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_compute_plugin_baselines_matches_scipy_minimize(n_classes, alpha, monkeypatch):
    X, y, groups = make_grouped_sample([1, 3, 30, 33, 90], n_classes, coef_deviation=0.3)
    X[groups == 2, 0] = 0
    expected = [
        compute_reference_risk(X[groups == k], y[groups == k], n_classes, alpha) for k in range(5)
    ]
    for max_entries in (baselines.MAX_BATCHED_ENTRIES, 0):
        monkeypatch.setattr(baselines, "MAX_BATCHED_ENTRIES", max_entries)
        for features in (X, sparse.csr_array(X)):
            actual = compute_baselines(features, y, groups, n_classes, alpha)
            assert_allclose(actual.values, expected, atol=1e-7)
            assert ((actual.errors >= 0) & (actual.errors < 1e-8)).all()


def test_compute_plugin_baselines_on_separable_groups_returns_infimum():
    x = np.tile([-1.0, -1, 0, 0, 1, 1], 3)
    y = np.ravel([[1.0] * 6, [-1, -1, 1, 1, 1, 1], [-1, -1, -1, 1, 1, 1]])
    actual = compute_baselines(x[:, None], y, np.arange(18) // 6, 2, 0.0)
    assert_allclose(actual.values, [0, 0, np.log(2) / 3], rtol=1e-8)
    assert actual.values[2] - actual.errors[2] <= np.log(2) / 3
