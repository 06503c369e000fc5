from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof.replication.mro import lemma13


@given(st.integers(1, 10**5), st.integers(2, 2000), st.floats(1e-6, 0.5))
def test_failure_probability_with_constant_two_is_at_most_delta(n, bound, delta):
    assert lemma13.compute_failure_probability(2, bound, delta, n) <= delta


@given(st.integers(1, 80), st.integers(2, 12), st.sampled_from([0, 1, 2]))
def test_failure_probability_equals_exact_binomial_sum(n, bound, constant):
    term = constant * bound**2 * np.log(1 / 0.3)
    failing = [k for k in range(n + 1) if n * bound > 2 * bound**2 * k + term]
    exact = Fraction(sum(comb(n, k) * (bound - 1) ** (n - k) for k in failing), bound**n)
    assert lemma13.compute_failure_probability(constant, bound, 0.3, n) == pytest.approx(
        float(exact)
    )
