from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import binom

from shiftproof.replication.mro import prop6
from shiftproof.replication.mro._instances import (
    make_atoms_instance,
)
from shiftproof.replication.mro._sampling import Sample


@given(st.integers(1, 500), st.integers(1, 500))
def test_both_methods_have_the_closed_form_excess_and_normalising_removes_it(n_zeros, n_ones):
    n = np.array(n_zeros + n_ones)
    sample = Sample(make_atoms_instance(0.5), n, np.array([n_zeros, n_ones]))
    exact = prop6.compute_exact_excess(n_ones, n)
    assert exact >= abs(n_zeros - n_ones) / (4 * n) - 1e-15
    for method in ("DRO", "MRO"):
        assert sample.compute_excess(method, "DRO") == pytest.approx(exact, abs=1e-9)
        assert prop6.compute_self_normalised_excess(sample, method) == pytest.approx(0, abs=1e-9)


@given(st.integers(1, 3000))
@example(5)
def test_exact_probability_is_lower_bound_on_binomial_tail(n):
    n_ones = np.arange(n + 1)
    exceeds_threshold = prop6.compute_exact_excess(n_ones, n) >= 1 / (8 * np.sqrt(n))
    assert (
        Fraction(3, 8)
        <= prop6.compute_exact_probability(n)
        <= binom.pmf(n_ones, n, 0.5) @ exceeds_threshold + 1e-12
    )
