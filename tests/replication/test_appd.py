import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shiftproof.replication.mro import appd
from shiftproof.replication.mro._instances import make_linear_instance
from shiftproof.replication.mro._sampling import Sample


@given(st.integers(2, 100), st.lists(st.floats(-0.4, 0.4), min_size=1, max_size=6))
def test_linear_instance_regret_equals_coefficient_error_under_both_targets(bound, coefficients):
    point, dimension = np.array(coefficients), len(coefficients)
    error = np.mean((point - 0.5 / np.sqrt(dimension)) ** 2)
    assert make_linear_instance(bound, dimension).compute_regrets(point) == pytest.approx(
        [error, error], abs=1e-12
    )


@given(st.integers(0, 3), st.integers(0, 3), st.integers(0, 90))
@example(0, 0, 49)
@example(0, 0, 50)
def test_ols_error_exceeds_one_iff_all_features_are_small_and_labels_unbalanced(
    negative, positive, n_small
):
    counts = np.array([negative, positive, n_small, 100 - negative - positive - n_small])
    error = (
        Sample(appd.make_rare_feature_instance(), np.array(100), counts)
        .compute_regrets("ERM")
        .item()
    )
    assert (error > 1) == (negative + positive == 0 and n_small != 50)
