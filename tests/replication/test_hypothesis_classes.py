import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference.losses import solve_minimum

from shiftproof.minimax.criteria import CRITERIA
from shiftproof.replication.mro._hypothesis_classes import (
    QuadraticRisks,
    solve_ball,
    solve_finite,
    solve_interval,
)


def make_parabolas(curvatures, centres, minima=0.0):
    """Return the risks curvature * (x - centre)^2 + minimum."""
    a, m = np.broadcast_arrays(np.asarray(curvatures, float), centres)
    return QuadraticRisks(a[..., None, None], (a * m)[..., None], a * m**2 + minima)


@pytest.mark.parametrize(
    ("criterion", "index", "objective"), [("dro", 0, 10), ("mro", 1, 2), ("smro", 2, 0.4)]
)
def test_solve_finite_selects_minimiser_of_each_criterion(criterion, index, objective):
    table = np.array([[10.0, 12.0, 14.0], [5.0, 1.0, 0.0]])
    choice = solve_finite(np.stack([table, table[:, ::-1]]), criterion, scales=[10, 1])
    assert choice.point.tolist() == [index, 2 - index]
    assert_allclose(choice.objective, objective)
    assert_allclose(choice.risks, [table[:, index]] * 2)


@pytest.mark.parametrize(
    ("criterion", "point", "objective"),
    [("dro", 1 / 2, 1 / 4), ("mro", 3 / 4, 1 / 16), ("smro", 2 / 3, 1 / 36)],
)
def test_solve_interval_on_two_bernoulli_targets_matches_closed_form(criterion, point, objective):
    choice = solve_interval(make_parabolas(1, [0.5, 1], [0.25, 0]), 0, 1, criterion, scales=[1, 4])
    assert_allclose(choice.objective, objective, atol=1e-9)
    # Each risk has curvature 1 and scale at most 4, so the gap bounds the distance.
    assert (choice.point - point) ** 2 <= 4 * choice.gap + 1e-15 <= 1e-9
    assert_allclose(choice.baselines, [0.25, 0], atol=1e-13)


def test_solve_interval_baselines_are_minimum_risks_within_interval():
    choice = solve_interval(make_parabolas(1, [0.0, 2.0]), 0, 1)
    assert_allclose(choice.baselines, [0, 1], atol=1e-13)
    assert_allclose(choice.point, 3 / 4, atol=1e-9)


def test_solve_interval_uses_explicit_baselines():
    choice = solve_interval(make_parabolas(1, [0.0, 1.0]), 0, 1, baselines=np.array([0.5, 0.0]))
    assert_allclose(choice.point, 3 / 4, atol=1e-9)


def test_solve_interval_with_tiny_regrets_and_unequal_scales_is_accurate():
    rng = np.random.default_rng(0)
    centres = 0.3 + rng.normal(size=(500, 2)) * 10.0 ** rng.uniform(-8, -2, (500, 1))
    scales = 10.0 ** rng.uniform(0, 4, (500, 2))
    choice = solve_interval(make_parabolas(1, centres, 0.25), 0, 1, "smro", scales)
    assert choice.converged.all()
    assert_allclose(choice.point, np.average(centres, 1, scales**-0.5), rtol=0, atol=1e-9)


@given(
    seed=st.integers(0, 10**6),
    dimension=st.integers(1, 4),
    n_targets=st.integers(1, 4),
    radius=st.sampled_from([0.1, 1.0, 10.0]),
    criterion=st.sampled_from(CRITERIA),
)
def test_solve_ball_matches_cvxpy_and_has_valid_gap_when_stopped_early(
    seed, dimension, n_targets, radius, criterion
):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(6, dimension)), rng.normal(size=6)
    weights, scales = rng.poisson(0.7, (n_targets, 6)) / 6, rng.uniform(0.5, 4, n_targets)
    point = cp.Variable(dimension)
    risks, ball = weights @ cp.square(X @ point - y), [cp.norm(point) <= radius]
    if criterion != "dro":
        risks = risks - np.array([solve_minimum(risks[k], ball) for k in range(n_targets)])
    optimum = solve_minimum(cp.max(risks / scales if criterion == "smro" else risks), ball)

    quadratics = QuadraticRisks.from_rows(X, y, weights)
    choice = solve_ball(quadratics, radius, criterion, scales)
    assert choice.converged
    assert np.linalg.norm(choice.point) <= radius * (1 + 1e-12)
    assert_allclose(choice.objective, optimum, atol=1e-6)
    assert_allclose(choice.risks, weights @ (X @ choice.point - y) ** 2, atol=1e-10)
    for max_iter in range(3):
        stopped = solve_ball(quadratics, radius, criterion, scales, max_iter=max_iter)
        assert stopped.gap >= stopped.objective - choice.objective - 1e-12


def test_solve_ball_on_batch_equals_separate_solves():
    rng = np.random.default_rng(1)
    X, y, weights = rng.normal(size=(3, 9, 2)), rng.normal(size=(3, 9)), rng.random((2, 3, 4, 9))
    batch = solve_ball(QuadraticRisks.from_rows(X, y, weights), 0.3)
    for i, j in np.ndindex(2, 3):
        single = solve_ball(QuadraticRisks.from_rows(X[j], y[j], weights[i, j]), 0.3)
        assert_allclose(batch.point[i, j], single.point, atol=1e-8)


def test_solvers_with_invalid_arguments_raise_and_name_them():
    with pytest.raises(ValueError, match="criterion"):
        solve_finite(np.eye(2), "regret")
    with pytest.raises(ValueError, match="scale"):
        solve_finite(np.eye(2), "smro")
    with pytest.raises(ValueError, match="width"):
        solve_interval(make_parabolas(1, [0.0]), 1, 0)
