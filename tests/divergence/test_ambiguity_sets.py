from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.divergence import compute_worst_mean
from scipy.special import xlogy

from shiftproof.divergence.ambiguity_sets import CressieReadBall, CVaRBall
from shiftproof.replication.mro._ball_regret import solve_minimax_regret

points = st.lists(st.tuples(st.integers(-20, 20), st.integers(1, 5)), min_size=1, max_size=12)
BALLS = [CVaRBall(0.3), *(CressieReadBall(0.2, k) for k in (1, 1.5, 2, 4))]


def compute_divergence(importance, mass, k):
    if k == 1:
        return mass @ xlogy(importance, importance)
    return (mass @ importance**k - 1) / (k * (k - 1))


@given(points, st.integers(1, 10))
def test_cvar_worst_mean_equals_mean_of_upper_tail(points, tenths):
    values, counts = np.transpose(points)
    repeated = sorted(np.repeat(values, 10 * counts).tolist(), reverse=True)
    tail = repeated[: tenths * counts.sum()]
    worst = CVaRBall(tenths / 10).compute_worst_mean(values, counts)
    assert worst.value == pytest.approx(float(Fraction(sum(tail), len(tail))), abs=1e-12)
    assert worst.importance_weights.max() <= 10 / tenths * (1 + 1e-15)
    assert worst.weights.sum() == pytest.approx(1, abs=1e-14)


@given(points, st.sampled_from([0.01, 0.3, 1, 5]), st.sampled_from([1, 1.5, 2, 3]))
def test_cressie_read_weights_are_feasible_and_attain_dual_value(points, radius, k):
    values, counts = np.transpose(points) / [[10], [1]]
    worst = CressieReadBall(radius, k).compute_worst_mean(values, counts)
    name = "kl" if k == 1 else "cressie_read"
    dual = compute_worst_mean(values, counts, divergence=name, radius=radius, k=k)
    assert worst.value == pytest.approx(dual, abs=1e-6)
    assert worst.weights.min() >= 0
    assert worst.weights.sum() == pytest.approx(1, abs=1e-14)
    assert compute_divergence(worst.importance_weights, counts / counts.sum(), k) <= radius * (
        1 + 1e-10
    )


@pytest.mark.parametrize("k", [1, 1 + 1e-12, 2, 7])
@pytest.mark.parametrize("radius", [1e-300, 1e-20, 1e-12])
def test_worst_mean_in_small_ball_adds_multiple_of_standard_deviation(radius, k):
    values = np.linspace(-1, 1, 50)
    worst = CressieReadBall(radius, k).compute_worst_mean(values)
    assert worst.value == pytest.approx(np.sqrt(2 * radius) * values.std(), rel=1e-5, abs=1e-15)


@pytest.mark.parametrize("ball", [CVaRBall(1e-300), CressieReadBall(1e300, 1)])
def test_worst_mean_in_huge_ball_puts_all_mass_on_largest_values(ball):
    worst = ball.compute_worst_mean([3, 1, 3, 9], [1, 1, 3, 0])
    assert worst.weights == pytest.approx([0.25, 0, 0.75, 0])


@pytest.mark.parametrize("k", [1, 50])
def test_worst_mean_of_extreme_values_attains_radius_without_overflow(k):
    values = np.exp(np.random.default_rng(0).normal(0, 30, 20_000))
    importance = CressieReadBall(5, k).compute_worst_mean(values).importance_weights
    assert compute_divergence(
        importance, np.full(len(values), 1 / len(values)), k
    ) == pytest.approx(5, 1e-9)


@pytest.mark.parametrize("ball", BALLS)
def test_restore_feasibility_maps_infeasible_weights_to_boundary(ball):
    mass, outside = np.full(5, 0.2), np.array([4.6, 0.1, 0.1, 0.1, 0.1])
    restored = ball.restore_feasibility(outside, mass)
    assert restored == pytest.approx(ball.compute_worst_mean(outside).importance_weights)
    assert ball.restore_feasibility((1 + restored) / 2, mass) == pytest.approx((1 + restored) / 2)


def test_solve_minimax_regret_on_loss_table_selects_smallest_worst_regret():
    losses = [[0, 6, 9], [3, 3, 10], [6, 0, 12]]
    result = solve_minimax_regret(losses, CVaRBall(1 / 3))
    assert result.worst_regrets == pytest.approx([6, 3, 6])
    assert (result.choice, result.comparator) == (1, 0)
    assert result.adversary.weights == pytest.approx([1, 0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CVaRBall(0), "tail"),
        (lambda: CressieReadBall(-1, 2), "radius"),
        (lambda: CressieReadBall(1, 0.5), "k must"),
        (lambda: BALLS[0].compute_worst_mean([1, np.nan]), "NaN"),
        (lambda: BALLS[0].compute_worst_mean([1, 2], [1]), "one length"),
        (lambda: BALLS[0].compute_worst_mean([1, 2], [0, 0]), "positive sum"),
        (lambda: solve_minimax_regret([1, 2], BALLS[0]), "table"),
    ],
)
def test_invalid_ball_or_values_raise_and_name_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
