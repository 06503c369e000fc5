import numpy as np
from numpy.testing import assert_array_equal

from shiftproof.optimize.line_search import backtrack_step


def test_backtrack_step_on_batch_halves_only_rejected_lengths():
    limits = np.array([1.0, 0.3, 0.1])
    length, trial, is_accepted = backtrack_step(lambda t: (t <= limits, 2 * t), np.ones(3))
    assert_array_equal(length, [1, 0.25, 0.0625])
    assert_array_equal(trial, 2 * length)
    assert is_accepted


def test_backtrack_step_without_acceptable_length_returns_last_trial():
    assert backtrack_step(lambda t: (False, t), max_halvings=3) == (0.125, 0.125, False)
