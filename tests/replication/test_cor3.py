import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from oracles.finite_problems import GRID, compute_risk_errors, samples

from shiftproof.replication.mro import cor3


@given(samples(finite=True), st.sampled_from(GRID))
def test_risk_difference_is_at_most_comparator_regret_plus_deviation(sample, point):
    comparator = np.array([point])
    upper_bound = (
        sample.instance.compute_regrets(comparator).max()
        + 2 * np.ptp(compute_risk_errors(sample), axis=1).max()
    )
    assert cor3.compute_risk_difference(sample, "MRO", comparator) <= upper_bound + 1e-12
