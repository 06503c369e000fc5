import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, rel_entr

from shiftproof.replication.wdro._instances import make_random_problem
from shiftproof.wasserstein.regularised import Entropic, solve_regularised


@given(
    st.integers(0, 2**32).map(np.random.default_rng).map(make_random_problem), st.floats(0.01, 1)
)
def test_global_normalisation_lowers_value_by_epsilon_times_marginal_divergence(problem, sigma):
    pointwise_reference = problem.log_reference(sigma)
    global_reference = log_softmax(np.log(problem.mass)[:, None] - problem.costs / sigma)
    np.testing.assert_allclose(np.exp(pointwise_reference).sum(axis=1), problem.mass)
    pointwise_solution, global_solution = (
        solve_regularised(problem, Entropic(log_reference, 0.1))
        for log_reference in (pointwise_reference, global_reference)
    )
    divergence = rel_entr(problem.mass, np.exp(global_reference).sum(axis=1)).sum()
    assert pointwise_solution.value - global_solution.value == pytest.approx(
        0.1 * divergence, abs=1e-9
    )
