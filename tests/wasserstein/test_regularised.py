import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.coupling import compute_half_squared_norm, make_kl_penalty, solve_primal

from shiftproof.wasserstein.regularised import (
    Entropic,
    FiniteProblem,
    Quadratic,
    compute_dual_value,
    compute_min_budget,
    solve_regularised,
)

strengths = st.sampled_from([0.0, 0.01, 0.3])


def make_problem(seed, order=2.0, radius=0.7):
    rng = np.random.default_rng(seed)
    atoms = rng.random((6, 2))
    costs = np.linalg.norm(atoms[:3, None] - atoms, axis=2) ** order
    return FiniteProblem(rng.normal(size=6), costs, rng.dirichlet([3, 3, 3]), radius, order)


@given(st.integers(0, 999), st.sampled_from([1.0, 2.0, 3.0]), strengths, strengths, st.booleans())
def test_solve_regularised_on_random_problems_matches_cvxpy(seed, order, epsilon, delta, entropic):
    problem = make_problem(seed, order)
    if entropic:
        regulariser = Entropic(problem.log_reference(0.5), epsilon, delta)
        penalty = make_kl_penalty(problem.costs, problem.mass, 0.5)
    else:
        regulariser, penalty = Quadratic(epsilon, delta), compute_half_squared_norm
    budget = compute_min_budget(problem, regulariser) + 0.02
    problem = make_problem(seed, order, budget ** (1 / order))

    expected, _ = solve_primal(
        problem.values, problem.costs, problem.mass, budget, penalty, epsilon, delta
    )
    solution = solve_regularised(problem, regulariser)
    assert solution.value == pytest.approx(expected, abs=1e-6)
    dual = compute_dual_value(problem, regulariser, solution.multiplier, solution.potential)
    assert dual == pytest.approx(solution.value, abs=1e-9)
    np.testing.assert_allclose(solution.coupling.sum(axis=1), problem.mass, atol=1e-12)
    cost = (
        np.sum(solution.coupling * problem.costs)
        + regulariser.compute_penalties(solution.coupling)[1]
    )
    assert cost <= budget + 1e-12


def test_compute_min_budget_agrees_with_cvxpy():
    problem = make_problem(0)
    # With f = 0 and R = <c, pi> + S, the value is minus the minimum budget.
    expected, _ = solve_primal(
        np.zeros(6),
        problem.costs,
        problem.mass,
        10,
        lambda pi: problem.costs.ravel() @ pi.flatten("C") + 2 * compute_half_squared_norm(pi),
        epsilon=1,
    )
    assert compute_min_budget(problem, Quadratic(1, 2)) == pytest.approx(-expected, abs=1e-7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": np.full(6, np.nan)}, "NaN"),
        ({"mass": np.ones(3)}, "sum to 1"),
        ({"costs": np.ones((6, 3))}, "a row for each mass"),
        ({"radius": -1}, "radius"),
    ],
)
def test_finite_problem_with_invalid_field_raises(change, message):
    with pytest.raises(ValueError, match=message):
        FiniteProblem(**vars(make_problem(0)) | change)


def test_quadratic_with_negative_epsilon_raises():
    with pytest.raises(ValueError, match="epsilon and delta"):
        Quadratic(-1)
