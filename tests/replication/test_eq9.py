import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from oracles.finite_problems import compute_risk_table, samples, unit

from shiftproof.replication.mro import eq9


@given(samples(), st.floats(1, 4))
def test_compute_remainder_matches_grid_supremum(sample, factor):
    points = np.linspace(0, 1, 4001)
    exact, empirical = (
        compute_risk_table(instance, points) for instance in (sample.instance, sample.empirical)
    )
    gaps = (
        exact - exact.min(1, keepdims=True) - factor * (empirical - empirical.min(1, keepdims=True))
    )
    assert eq9.compute_remainder(sample, factor) == pytest.approx(gaps.max(axis=1), abs=1e-5)


@given(unit, unit)
@example(0.45, 0.1)
def test_fast_constant_satisfies_uniform_deviation_inequality(regret, u):
    min_empirical_regret = regret - np.sqrt(8 * u * regret) - 2.2 * u
    assert regret <= 3 * min_empirical_regret + eq9.FAST_CONSTANT * u + 1e-12
