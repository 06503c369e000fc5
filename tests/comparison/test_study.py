from dataclasses import replace

import numpy as np
import pytest

from shiftproof.comparison import study
from shiftproof.comparison.columns import ParseOptions
from shiftproof.comparison.dataset import ColumnRoles, prepare_dataset
from shiftproof.comparison.methods import Sample
from shiftproof.comparison.table import Table


@pytest.fixture
def dataset(wages):
    return prepare_dataset(Table(wages), ColumnRoles("wage", ["region"]), ParseOptions())


def test_evaluate_split_with_corrupted_test_rows_leaves_other_groups_unchanged(dataset):
    """No fit may depend on held-out rows."""
    train, test = np.arange(72), np.arange(72, 96)
    corrupted = test[dataset.groups[test] == 0]
    features, target = dataset.features.copy(), dataset.target.copy()
    features.loc[corrupted, "change"], target[corrupted] = 1e4, -1e5
    clean, changed = (
        study.evaluate_split(data, train, test, True, np.random.default_rng(0))
        for data in (dataset, replace(dataset, features=features, target=target))
    )
    assert len(clean.risks) == 14
    for name, risks in (changed.risks | changed.references).items():
        before = (clean.risks | clean.references)[name]
        np.testing.assert_array_equal(risks[0, 1:], before[0, 1:])
        assert risks[0, 0] > 100 * before[0, 0]


def test_subsample_rows_preserves_small_groups_and_group_weights():
    groups = np.repeat([0, 1, 2], [900, 400, 20])
    sample = Sample(np.zeros((1320, 1)), np.zeros(1320), groups, np.ones(1320), classes=0)
    subsample = sample.subsample_rows(220, np.random.default_rng(0))
    assert list(np.bincount(subsample.groups)) == [100, 100, 20]
    np.testing.assert_allclose(np.bincount(subsample.groups, subsample.weights), [900, 400, 20])
    np.testing.assert_allclose(
        np.bincount(subsample.groups, subsample.balance_groups().weights), 440
    )
