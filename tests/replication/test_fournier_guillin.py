import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from shiftproof.replication.wdro._transport import solve_transport
from shiftproof.replication.wdro.fournier_guillin import compute_matching_distance


@given(st.integers(0, 2**32), st.integers(1, 8), st.integers(1, 4))
def test_compute_matching_distance_equals_optimal_transport_cost(seed, size, dimension):
    first, second = np.random.default_rng(seed).random((2, size, dimension))
    uniform = np.full(size, 1 / size)
    expected = solve_transport(cdist(first, second), uniform, uniform).fun
    assert compute_matching_distance(first, second) == pytest.approx(expected)
