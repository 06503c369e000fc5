import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.replication.wdro.generalisation import (
    TWO_POINTS,
    compute_linear_excess,
    compute_lower_bound_margin,
    compute_two_point_value,
)


@given(st.floats(0.01, 10), st.floats(0, 1))
def test_two_point_value_of_concave_function_is_below_true_mean(radius, fraction):
    assert (
        compute_two_point_value(lambda x: -(x**2), radius, fraction)
        < -np.mean(TWO_POINTS**2) - 0.01
    )


@given(
    st.lists(st.floats(-1, 1), min_size=1, max_size=3).map(np.array),
    st.floats(0.01, 0.5),
    st.floats(1e-4, 1),
    st.floats(0.05, 1.9),
)
def test_compute_lower_bound_margin_is_nonnegative(points, radius, epsilon, fraction):
    assert compute_lower_bound_margin(points, radius, epsilon, fraction * radius**2) >= 0


@given(st.floats(1e-3, 3), st.integers(1, 50))
def test_linear_excess_in_scaled_regime_is_proportional_to_radius(radius, dimension):
    assert compute_linear_excess("scaled", radius, dimension) == pytest.approx(
        radius * compute_linear_excess("scaled", 1, 1)
    )
