import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.replication.wdro._instances import (
    SIGMA,
    make_random_problem,
    make_strictly_feasible,
)
from shiftproof.replication.wdro.regularised_dual import run_repetition
from shiftproof.wasserstein.regularised import (
    Entropic,
    Quadratic,
    compute_dual_value,
    solve_regularised,
)

generators = st.integers(0, 2**32).map(np.random.default_rng)


@given(generators)
def test_quadratic_solution_is_feasible_with_zero_duality_gap(rng):
    primal, dual, infeasibility, *_ = run_repetition(rng)
    assert dual == pytest.approx(primal, abs=1e-8)
    assert infeasibility <= 1e-12


@given(generators, st.floats(0, 10), st.floats(0, 0.1), st.booleans())
def test_compute_dual_value_at_perturbed_point_satisfies_weak_duality(
    rng, multiplier, noise, entropic
):
    problem = make_random_problem(rng)
    regulariser = (
        Entropic(problem.log_reference(SIGMA), 0.1, 0.02) if entropic else Quadratic(0.1, 0.02)
    )
    problem = make_strictly_feasible(problem, regulariser)
    solution = solve_regularised(problem, regulariser)
    potential = solution.potential + noise * rng.normal(size=problem.costs.shape)
    assert compute_dual_value(problem, regulariser, multiplier, potential) >= solution.value - 1e-12
