import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.replication.mro import ex3


@given(st.integers(0, 2**32 - 1))
def test_weighted_risk_is_on_policy_error_and_regret_bounds_the_value_error(seed):
    rng = np.random.default_rng(seed)
    rewards, model = rng.random(ex3.REWARDS.shape), rng.uniform(0, 1, 4)
    policies = rng.dirichlet(np.full(3, 0.5), (5, len(ex3.CONTEXTS)))
    bandit = ex3.make_instance(rewards, rng.dirichlet(np.full(3, 2), len(ex3.CONTEXTS)), policies)
    table = ex3.predict_rewards(model)

    def compute_value(table):
        return ex3.compute_policy_values(table, policies=policies)

    assert bandit.weights @ bandit.mass == pytest.approx(1)
    squared_bias = compute_value((table - rewards) ** 2)
    assert bandit.compute_risks(model) == pytest.approx(
        squared_bias + compute_value(rewards * (1 - rewards))
    )
    assert np.all(compute_value(table - rewards) ** 2 <= bandit.compute_regrets(model) + 1e-12)
    assert np.all(bandit.compute_regrets(model) <= squared_bias + 1e-12)
    per_policy_rewards = ex3.predict_rewards(bandit.quadratics.find_minimisers(ex3.RADIUS))
    assert compute_value(per_policy_rewards) == pytest.approx(compute_value(rewards))
