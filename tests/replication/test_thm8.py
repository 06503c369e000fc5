import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from oracles.finite_problems import samples

from shiftproof.replication.mro._instances import (
    make_atoms_instance,
)


@given(st.floats(0.001, 0.5))
@example(0.1)
def test_smro_on_atoms_matches_closed_form_and_has_at_least_minimax_regret(rare_mass):
    instance = make_atoms_instance(rare_mass)
    point = instance.solve("smro", instance.bounds).point
    assert point.item() == pytest.approx(1 / (1 + np.sqrt((1 - rare_mass) / rare_mass)))
    assert instance.compute_regrets(point).max() >= instance.mro.objective - 1e-10


@given(samples())
def test_smro_optimal_value_lies_between_rescaled_mro_values(sample):
    minimax_regret, bounds = sample.compute_optimal_value("MRO"), sample.instance.bounds
    assert (
        minimax_regret / bounds.max() - 1e-10
        <= sample.compute_optimal_value("SMRO")
        <= minimax_regret / bounds.min() + 1e-10
    )
