import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shiftproof.divergence.ambiguity_sets import CressieReadBall, CVaRBall
from shiftproof.replication.mro import eq8
from shiftproof.replication.mro._ball_regret import solve_minimax_regret

tables = arrays(float, (3, 6), elements=st.integers(0, 10).map(lambda tenths: tenths / 10))


@given(tables, st.sampled_from([1, 2, 3, 6]))
def test_both_sides_of_equation_8_equal_the_solver(table, bound):
    vertex_regrets = eq8.compute_regrets_by_vertices(table, bound)
    assert eq8.compute_regrets_by_equation(table, bound) == pytest.approx(vertex_regrets, abs=1e-12)
    result = solve_minimax_regret(table, CVaRBall(1 / bound))
    assert result.worst_regrets == pytest.approx(vertex_regrets, abs=1e-12)
    risks = table @ result.adversary.weights
    assert risks[result.choice] - risks.min() == pytest.approx(vertex_regrets.min(), abs=1e-12)


@given(tables, st.floats(0.01, 3), st.floats(1.2, 5))
def test_cressie_read_dual_equals_primal(table, radius, k):
    difference = table[0] - table[1]
    dual = eq8.solve_cressie_read_dual(difference, 1 + k * (k - 1) * radius, k)
    assert CressieReadBall(radius, k).compute_worst_mean(difference).value == pytest.approx(
        dual, abs=1e-8
    )


def test_population_balls_have_equal_worst_case_means():
    weights = eq8.population()
    differences = weights.pop("D")
    means = [np.mean(importance * differences) for importance in weights.values()]
    assert means == pytest.approx([eq8.UNIFORM_VALUE] * 3, abs=2e-3)
