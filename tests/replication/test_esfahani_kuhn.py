import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.replication.wdro.esfahani_kuhn import compute_margins


@given(st.integers(0, 2**32).map(np.random.default_rng))
def test_compute_margins_is_nonnegative_at_true_distance_and_negative_below(rng):
    random_margin, potential_margin, reduced_radius_margin = compute_margins(rng)
    assert random_margin >= -1e-9
    assert potential_margin == pytest.approx(0, abs=1e-9)
    assert reduced_radius_margin < -1e-6
