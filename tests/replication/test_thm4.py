import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from oracles.finite_problems import samples, unit

from shiftproof.replication.mro._bounds import compute_covering_rate, compute_fast_bound
from shiftproof.replication.mro._instances import make_bern_instance
from shiftproof.replication.mro._sampling import Sample


@given(samples(), unit)
def test_excess_loss_satisfies_bernstein_condition(sample, point):
    instance = sample.instance
    minimisers = (instance.weights * instance.mass) @ instance.y
    terms = instance.weights * ((point - instance.y) ** 2 - (minimisers[:, None] - instance.y) ** 2)
    regrets = instance.compute_regrets(np.array([point]))
    assert terms @ instance.mass == pytest.approx(regrets, abs=1e-12)
    assert (terms**2 @ instance.mass <= 4 * instance.bounds * regrets + 1e-12).all()


@given(unit, st.floats(1e-9, 1))
@example(0, 1)
def test_fast_bound_is_within_20_percent_above_root_of_proof_inequality(minimax_regret, u):
    # The largest r with r - sqrt(8 u r) - 2.2 u <= R* + sqrt(8 u R*) + 2.2 u + 4.2 u.
    root = np.sqrt(2 * u) + np.sqrt(minimax_regret + np.sqrt(8 * u * minimax_regret) + 10.6 * u)
    assert (
        root**2 - minimax_regret
        <= compute_fast_bound(minimax_regret, u)
        <= 1.2 * (root**2 - minimax_regret)
    )


def test_covering_rate_on_unit_interval_matches_closed_form():
    sample = Sample(make_bern_instance(), np.array(100), np.array([50, 50]))
    assert compute_covering_rate(sample) == pytest.approx(np.log(2 * 600 * 2 / 0.05) / 100)
