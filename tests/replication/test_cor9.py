import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.replication.mro._instances import compute_regret_inflation, make_flag_instance
from shiftproof.replication.mro._sampling import Sample


@given(st.lists(st.integers(1, 200), min_size=4, max_size=4), st.integers(2, 100))
def test_fit_on_flag_interpolates_between_erm_and_rare_group_mean(counts, bound):
    sample = Sample(make_flag_instance(bound), np.array(sum(counts)), np.array(counts))
    pooled_mean, rare_mean = (counts[1] + counts[3]) / sum(counts), counts[3] / sum(counts[2:])
    assert sample.fit("ERM").item() == pytest.approx(pooled_mean)
    for method, scale in (("MRO", 1), ("SMRO", bound)):
        fraction = 1 / (1 + np.sqrt(scale * sum(counts) / (bound * sum(counts[2:]))))
        assert sample.fit(method).item() == pytest.approx(
            pooled_mean + fraction * (rare_mean - pooled_mean)
        )


@given(st.floats(1, 1e9))
def test_regret_inflation_with_scale_b_is_below_two(bound):
    assert compute_regret_inflation(bound, bound) == pytest.approx(2 / (1 + bound**-0.5))
    assert compute_regret_inflation(bound, bound) <= compute_regret_inflation(bound, np.sqrt(bound))
