import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.minimax.games import solve_exponentiated_gradient, solve_fully_corrective
from shiftproof.replication.mro._games import RADIUS, make_random_problem, make_table_oracle
from shiftproof.replication.mro._hypothesis_classes import solve_ball

RISK_MATRICES = st.builds(
    lambda seed, n_targets, n_predictors: np.random.default_rng(seed).random(
        (n_targets, n_predictors)
    ),
    st.integers(0, 2**32),
    st.integers(2, 10),
    st.integers(1, 30),
)


def compute_game_value(regrets):
    mixture = cp.Variable(regrets.shape[1], nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.max(regrets @ mixture)), [cp.sum(mixture) == 1])
    return problem.solve(solver=cp.CLARABEL)


@given(RISK_MATRICES, st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([2, 200]))
def test_solve_fully_corrective_brackets_value_of_scaled_game(risks, risk_scale, max_iter):
    baselines, scales = risks.min(axis=1), np.linspace(1, 5, len(risks))
    value = compute_game_value((risks - baselines[:, None]) / scales[:, None])
    solution = solve_fully_corrective(
        make_table_oracle(risk_scale * risks),
        risk_scale * baselines,
        scales,
        tol=1e-6,
        max_iter=max_iter,
    )
    mixed_risks = risks[:, solution.members] @ solution.weights
    assert solution.objective / risk_scale == pytest.approx(
        ((mixed_risks - baselines) / scales).max(), abs=1e-12
    )
    assert (
        (solution.objective - solution.gap) / risk_scale - 1e-7
        <= value
        <= solution.objective / risk_scale + 1e-7
    )
    assert max_iter == 2 or (solution.converged and solution.gap <= 1e-6 * risk_scale)


@given(RISK_MATRICES, st.sampled_from([1, 10, 300]))
def test_solve_exponentiated_gradient_mixture_meets_proposition_11_bound(risks, rounds):
    baselines = risks.min(axis=1)
    value = compute_game_value(risks - baselines[:, None])
    solution = solve_exponentiated_gradient(
        make_table_oracle(risks), baselines, np.ones(len(risks)), bound=1, rounds=rounds
    )
    assert solution.objective == pytest.approx(
        (risks[:, solution.members].mean(1) - baselines).max()
    )
    assert solution.objective - solution.gap <= value + 1e-7
    assert solution.objective <= value + 9 / 8 * np.sqrt(np.log(len(risks)) / rounds)


def test_solve_exponentiated_gradient_uses_step_size_of_equation_11():
    queries = []

    def record_query(target_weights):
        queries.append(target_weights)
        return None, np.array([0.75, 0.25])

    solve_exponentiated_gradient(record_query, np.array([0.25, 0]), np.ones(2), bound=3, rounds=4)
    assert np.log(queries[1][0] / queries[1][1]) == pytest.approx(np.sqrt(np.log(2) / (9 * 4)) / 4)


@given(st.integers(0, 2**32))
def test_solve_ball_on_least_squares_minimises_worst_case_weighted_risk(seed):
    problem, _ = make_random_problem(np.random.default_rng(seed))
    solution = solve_ball(problem, RADIUS)
    target_weights = solution.adversary
    gradient = target_weights @ (problem.curvature @ solution.point - problem.linear)
    assert np.abs(gradient).max() < np.sqrt(solution.gap + 1e-16)
