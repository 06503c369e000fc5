import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.replication.mro import lemma5
from shiftproof.replication.mro._sampling import EuclideanBall, Instance


@given(st.integers(0, 2**32), st.integers(1, 8), st.integers(1, 4), st.floats(0.05, 5))
def test_regret_is_the_squared_distance_plus_a_nonnegative_term(
    seed, n_samples, n_features, radius
):
    rng = np.random.default_rng(seed)
    X, y = rng.uniform(-1, 1, (n_samples, n_features)), rng.uniform(-1, 1, n_samples)
    instance = Instance(
        rng.dirichlet(np.ones(n_samples)), X, y, np.ones((1, n_samples)), EuclideanBall(radius)
    )
    terms = lemma5.compute_identity_terms(
        instance, rng.uniform(-1, 1, n_features) * radius / np.sqrt(n_features)
    )
    assert terms["cross"] >= -1e-8
    assert terms["regret"] == pytest.approx(terms["distance"] + terms["cross"], abs=1e-8)
