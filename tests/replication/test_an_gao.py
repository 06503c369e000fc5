import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftproof.replication.wdro.an_gao import compute_value_at_required_radius

counts = st.lists(st.integers(0, 9), min_size=4, max_size=4).filter(lambda c: c[:2] != c[:1:-1])


@settings(max_examples=6)
@given(counts.map(np.array), st.sampled_from([1, 2, 3]))
def test_robust_value_at_required_radius_equals_true_mean(counts, order):
    assert compute_value_at_required_radius(counts, order) == pytest.approx(0, abs=1e-8)
