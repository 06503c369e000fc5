import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftproof import worst_case_expectation
from shiftproof.replication.wdro.gradient import compute_gradient_penalty


@settings(max_examples=10)
@given(
    st.lists(st.floats(-1, 1), min_size=1, max_size=4).map(np.array),
    st.floats(2, 4),
    st.floats(1e-3, 0.1),
)
def test_gradient_penalty_remainder_for_sine_is_at_most_half_squared_radius(points, order, radius):
    value = worst_case_expectation(np.sin, points, radius, order=order, support=(-2, 2)).value
    expansion = np.sin(points).mean() + radius * compute_gradient_penalty(np.cos(points), order)
    assert abs(value - expansion) <= radius**2 / 2
