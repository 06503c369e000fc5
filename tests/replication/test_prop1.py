import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.finite_problems import samples

from shiftproof.replication.mro import prop1
from shiftproof.replication.mro._instances import make_bern_instance, make_two_group_instance


@given(samples())
def test_dro_minimises_worst_risk_and_mro_minimises_worst_regret(sample):
    instance = sample.instance
    dro, mro = (instance.solve(criterion).point for criterion in ("dro", "mro"))
    assert instance.compute_regrets(mro).max() <= instance.compute_regrets(dro).max() + 1e-10
    assert instance.compute_risks(dro).max() <= instance.compute_risks(mro).max() + 1e-10


@given(st.floats(0.05, 0.5), st.floats(0, 0.1), st.floats(0, 0.2))
def test_worst_regret_depends_on_variance_difference_for_dro_only(
    distance, low_variance, heterogeneity
):
    instance = make_two_group_instance(distance, low_variance, low_variance + heterogeneity)
    minimax_regret = distance**2 / 4
    assert prop1.compute_worst_regret(instance, "MRO") == pytest.approx(minimax_regret)
    expected = minimax_regret * prop1.predict_regret_ratio(distance, heterogeneity)
    assert prop1.compute_worst_regret(instance, "DRO") == pytest.approx(expected, abs=1e-5)


@given(st.sets(st.fractions(0, 1, max_denominator=12), min_size=1, max_size=4))
def test_find_exact_minimiser_matches_solver(means):
    exact = prop1.find_exact_minimiser({mu: mu * (1 - mu) for mu in means})
    solved = make_bern_instance([float(mu) for mu in means]).solve("dro").point
    assert solved.item() == pytest.approx(float(exact), abs=1e-5)
