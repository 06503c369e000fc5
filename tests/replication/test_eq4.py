from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shiftproof.replication.mro import eq4


@given(st.fractions(0, Fraction(1, 2)))
@example(Fraction(1, 16))
def test_feasible_points_exist_iff_epsilon_is_at_least_minimax_regret(epsilon):
    assert bool(eq4.list_feasible_points(epsilon)) == (epsilon >= Fraction(1, 16))


@given(st.fractions(Fraction(1, 16), Fraction(1, 2), max_denominator=1000))
def test_solve_irm_matches_enumeration(epsilon):
    solved = eq4.solve_irm(np.array([float(epsilon)])).item()
    assert solved == pytest.approx(float(eq4.list_feasible_points(epsilon)[0]), abs=1 / 200)
