import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.replication.mro import log_w


@given(st.integers(-5000, 5000), st.lists(st.integers(-5000, 5000), min_size=1, max_size=6))
def test_compute_margins_gives_decision_threshold_nondecreasing_in_targets(sign, bits):
    n = log_w.SAMPLE_SIZE
    counts = log_w.Counts(np.array([n // 2 + sign]), n // 4 + np.array([bits]))
    margin, choice_changes = log_w.compute_margins(counts)
    assert choice_changes.all()
    assert margin >= log_w.compute_margins(counts._replace(bits=counts.bits[:, :1]))[0]


def test_predict_margins_for_four_targets_matches_closed_form():
    exact = 6 * np.arctan(np.sqrt(2)) / np.pi**1.5
    assert log_w.predict_margins()[0] == pytest.approx(np.sqrt(2) * exact)
