import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.coupling import solve_primal

from shiftproof.replication.wdro._instances import make_random_problem
from shiftproof.replication.wdro.duality import run_repetition


@given(st.integers(0, 2**32))
def test_dual_on_random_problem_equals_primal_with_feasible_worst_case(seed):
    problem = make_random_problem(np.random.default_rng(seed))
    primal, dual, _, excess_distance = run_repetition(np.random.default_rng(seed))
    expected, _ = solve_primal(problem.values, problem.costs, problem.mass, problem.budget)
    assert dual == pytest.approx(primal, abs=1e-8)
    assert dual == pytest.approx(expected, abs=1e-6)
    assert excess_distance <= 1e-8
