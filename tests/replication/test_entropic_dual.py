import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles.coupling import make_kl_penalty, solve_primal

from shiftproof.replication.wdro._instances import (
    SIGMA,
    compute_reference_coupling,
    make_random_problem,
    replace_budget,
)
from shiftproof.replication.wdro.entropic_dual import compute_feasibility_threshold, evaluate_dual
from shiftproof.wasserstein.regularised import Entropic, solve_regularised

problems = st.integers(0, 2**32).map(np.random.default_rng).map(make_random_problem)
strengths = st.floats(0.01, 0.3)


@settings(max_examples=15)
@given(problems, strengths, strengths)
def test_evaluate_dual_at_optimal_multiplier_equals_exponential_cone_primal(
    problem, epsilon, delta
):
    kernel = compute_reference_coupling(problem, SIGMA) / problem.mass[:, None]
    problem = replace_budget(
        problem, problem.budget + compute_feasibility_threshold(problem, kernel, delta)
    )
    penalty = make_kl_penalty(problem.costs, problem.mass, SIGMA)
    expected, _ = solve_primal(
        problem.values, problem.costs, problem.mass, problem.budget, penalty, epsilon, delta
    )
    solution = solve_regularised(problem, Entropic(problem.log_reference(SIGMA), epsilon, delta))
    assert evaluate_dual(problem, kernel, epsilon, delta, solution.multiplier) == pytest.approx(
        expected, abs=1e-6
    )


@given(problems, strengths)
def test_solve_regularised_succeeds_above_feasibility_threshold_and_raises_below(problem, delta):
    min_budget = compute_feasibility_threshold(
        problem, compute_reference_coupling(problem, SIGMA) / problem.mass[:, None], delta
    )
    regulariser = Entropic(problem.log_reference(SIGMA), 0.1, delta)
    assert solve_regularised(replace_budget(problem, 1.001 * min_budget), regulariser).gap <= 1e-8
    with pytest.raises(ValueError, match="smallest feasible"):
        solve_regularised(replace_budget(problem, 0.999 * min_budget), regulariser)
