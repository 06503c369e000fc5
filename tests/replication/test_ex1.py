from fractions import Fraction

from hypothesis import example, given
from hypothesis import strategies as st

from shiftproof.replication.mro import ex1


@given(st.fractions(0, Fraction(1, 2)))
@example(Fraction(0))
@example(Fraction(2, 5))
def test_printed_solutions_hold_iff_epsilon_is_in_open_interval(epsilon):
    assert ex1.has_printed_solutions(epsilon) == (0 < epsilon < Fraction(2, 5))
    half = Fraction(1, 2)
    assert ex1.compute_regrets(epsilon).tolist() == [
        [0, half, half + epsilon],
        [Fraction(3, 5), half, 0],
    ]
