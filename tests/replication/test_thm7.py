import numpy as np
import pytest
from hypothesis import given
from oracles.finite_problems import compute_risk_errors, samples

from shiftproof.replication.mro._bounds import DELTA, compute_moment_bound


@given(samples(finite=True))
def test_moment_smro_excess_is_at_most_twice_the_scaled_error(sample):
    weights, n = sample.instance.weights, sample.n
    scales = np.sqrt(weights**2 @ sample.counts / n) + weights.max(axis=1) / np.sqrt(n)
    assert sample.compute_scales("moment SMRO") == pytest.approx(scales)
    errors = np.ptp(compute_risk_errors(sample), axis=1) / scales
    assert -1e-12 <= sample.compute_excess("moment SMRO") <= 2 * errors.max() + 1e-12


@given(samples(finite=True))
def test_moment_bound_has_order_inverse_sqrt_n(sample):
    log_term = np.log(101**2 * len(sample.instance.weights) / DELTA)
    assert (
        4 * np.sqrt(log_term)
        <= np.sqrt(sample.n) * compute_moment_bound(sample)
        <= 16 * log_term / 3 + 1e-9
    )
