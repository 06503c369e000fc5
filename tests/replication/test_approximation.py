import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftproof.replication.wdro.approximation import INTERVAL, run_repetition


@settings(max_examples=4)
@given(st.integers(0, 2**32).map(np.random.default_rng))
def test_gap_and_multiplier_on_random_sinusoid_are_within_bounds(rng):
    gap, bound, multiplier, sharper_lambda_bar = run_repetition(rng)
    assert 0 <= gap <= bound
    assert multiplier <= sharper_lambda_bar


def test_interval_instance_bounds_match_closed_forms():
    # E c = sigma / 2 and E f = 1/2; K = 1 + 2 lambda_bar.
    assert INTERVAL.lambda_bar == pytest.approx(2 / 0.03, rel=1e-4)
    assert INTERVAL.sharper_lambda_bar == pytest.approx(0.5 / 0.03, rel=1e-4)
    assert INTERVAL.compute_gap_bound(0.01, 0) == pytest.approx(
        0.01 * (np.log(40300 / 3) + 51), rel=1e-4
    )
