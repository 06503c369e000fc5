import numpy as np
import pytest
from hypothesis import given
from oracles.finite_problems import compute_risk_errors, samples

from shiftproof.replication.mro import eq7


@given(samples(finite=True))
def test_dro_excess_is_at_most_twice_the_risk_error(sample):
    assert (
        -1e-12
        <= sample.compute_excess("DRO")
        <= 2 * np.abs(compute_risk_errors(sample)).max() + 1e-12
    )


def test_gaussian_instance_has_equal_dro_and_mro_solutions():
    instance = eq7.make_gaussian_instance()
    assert np.sqrt(instance.mro.baselines) == pytest.approx([1, 0.3], rel=1e-3)
    assert instance.solve("dro").point == pytest.approx(instance.mro.point, abs=1e-5)
