import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import rel_entr

from shiftproof.replication.wdro._instances import make_random_problem
from shiftproof.replication.wdro.worst_case import (
    compute_gibbs_coupling,
    compute_objective_and_slack,
)


@given(st.integers(0, 2**32), st.floats(0.05, 1), st.floats(0, 0.3), st.floats(0, 5))
def test_lagrangian_gap_to_gibbs_coupling_equals_temperature_times_divergence(
    seed, epsilon, delta, multiplier
):
    rng = np.random.default_rng(seed)
    problem = make_random_problem(rng)
    gibbs = compute_gibbs_coupling(problem, epsilon, delta, multiplier)
    other = problem.mass[:, None] * rng.dirichlet(np.ones(len(problem.values)), len(problem.mass))
    gibbs_lagrangian, other_lagrangian = (
        np.dot(compute_objective_and_slack(problem, epsilon, delta, pi), [1, multiplier])
        for pi in (gibbs, other)
    )
    assert gibbs_lagrangian - other_lagrangian == pytest.approx(
        (epsilon + multiplier * delta) * rel_entr(other, gibbs).sum()
    )
