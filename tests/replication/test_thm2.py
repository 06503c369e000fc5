import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.finite_problems import compute_risk_errors, samples
from scipy.stats import binom

from shiftproof.replication.mro._bounds import (
    compute_bernstein_bound,
    compute_risk_deviation,
    compute_slow_bound,
)
from shiftproof.replication.mro._instances import make_bern_instance, restrict_to_grid
from shiftproof.replication.mro._sampling import Sample


@given(samples(finite=True))
def test_mro_excess_is_at_most_twice_the_risk_difference_error(sample):
    assert (
        -1e-12
        <= sample.compute_excess("MRO")
        <= 2 * np.ptp(compute_risk_errors(sample), axis=1).max() + 1e-12
    )


@given(st.integers(1, 2000), st.integers(1, 100), st.floats(0.5, 12))
def test_bernsteins_bound_covers_the_exact_binomial_tail(n, bound, log_term):
    threshold = 1 + compute_bernstein_bound(bound, bound, np.array(log_term / n))
    assert binom.sf(np.floor(threshold * n / bound), n, 1 / bound) <= np.exp(-log_term)


def test_slow_bound_and_risk_deviation_on_bern_match_closed_forms():
    sample = Sample(restrict_to_grid(make_bern_instance()), np.array(10**4), np.array([5000, 5000]))
    log_term = np.log(2 * 101 * 2 / 0.05)
    assert compute_slow_bound(sample) == pytest.approx(
        2 * (np.sqrt(4e-4 * log_term) + 4e-4 * log_term / 3)
    )
    assert compute_risk_deviation(sample)[0] == pytest.approx(
        np.sqrt(2e-4 * log_term) + 1e-4 * log_term / 3
    )
