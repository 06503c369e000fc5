from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shiftproof.replication.mro import ex2

tilts = arrays(float, len(ex2.COVARIATES), elements=st.floats(0.01, 10))
lines = arrays(float, 2, elements=st.floats(-1, 1))


def make_shifted_instance(curvature, tilt):
    base, weights = ex2.make_instance(curvature), np.repeat(tilt, 2)
    return replace(base, weights=weights[None] / (base.mass @ weights))


@given(tilts, lines)
def test_identity_error_is_zero_if_well_specified(tilt, line):
    true_values = np.repeat(ex2.evaluate_regression_function(0), 2)
    assert ex2.compute_identity_error(make_shifted_instance(0, tilt), true_values, line) < 1e-12


@given(tilts, lines)
def test_identity_error_equals_approximation_error_if_misspecified(tilt, line):
    target = make_shifted_instance(1, tilt)
    true_values = np.repeat(ex2.evaluate_regression_function(1), 2)
    sqrt_weights = np.sqrt(target.mass * target.weights[0])
    approximation_error = np.linalg.lstsq(
        sqrt_weights[:, None] * target.X, sqrt_weights * true_values
    )[1][0]
    assert ex2.compute_identity_error(target, true_values, line) == pytest.approx(
        approximation_error, abs=1e-12
    )


@given(tilts)
def test_covariate_shift_preserves_conditional_means(tilt):
    target = make_shifted_instance(1, tilt)
    joint = (target.mass * target.weights).reshape(-1, 2)
    conditional_means = (joint * target.y.reshape(-1, 2)).sum(axis=1) / joint.sum(axis=1)
    assert conditional_means == pytest.approx(ex2.evaluate_regression_function(1))
