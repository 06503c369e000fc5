"""Small samples in groups, for the tests of the baselines."""

import numpy as np
import pytest

from shiftproof.losses import LOG_LOSS, MULTINOMIAL_LOSS, SQUARED_ERROR
from shiftproof.minimax.targets import GroupTargets

LOSSES = {1: SQUARED_ERROR, 2: LOG_LOSS, 3: MULTINOMIAL_LOSS}
EVERY_LOSS = pytest.mark.parametrize("n_classes", LOSSES)


def make_grouped_sample(sizes, n_classes, n_columns=3, coef_deviation=0.0, seed=0):
    """Return X, y and groups. One class means regression; `coef_deviation` varies the groups."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(groups), n_columns))
    coefs = 0.3 * np.eye(n_columns, n_classes)
    coefs = coefs + coef_deviation * rng.normal(size=(len(sizes), n_columns, n_classes))
    utility = np.einsum("ij,ijc->ic", X, coefs[groups]) + rng.gumbel(size=(len(X), n_classes))
    y = {1: utility[:, 0], 2: 2.0 * utility.argmax(axis=1) - 1, 3: utility.argmax(axis=1)}
    return X, y[n_classes], groups


def make_group_targets(groups, counts=None):
    counts = np.ones(len(groups)) if counts is None else counts
    weights = counts / np.bincount(groups, counts)[groups]
    return GroupTargets(np.unique(groups), counts, weights, groups)
