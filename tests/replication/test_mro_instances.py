import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.finite_problems import compute_risk_errors, compute_risk_table, samples
from scipy.stats import binom

from shiftproof.replication.experiment import Draw
from shiftproof.replication.mro._instances import (
    make_atoms_instance,
    make_bern_instance,
    make_flag_instance,
    make_linear_instance,
    make_local_instance,
    make_separate_coef_instance,
    make_two_group_instance,
    make_weak_instance,
)
from shiftproof.replication.mro._rate_checks import (
    SAMPLE_SIZES,
    bound_relative_error,
    check_rate_in_n,
    check_violation_rate,
    compute_slack_factor,
)
from shiftproof.replication.mro._sampling import Sample, stack_instances


@pytest.mark.parametrize(
    ("instance", "bound", "expected"),
    [
        (make_bern_instance(), 2, 1 / 16),
        (make_atoms_instance(0.1), 10, 1 / 4),
        (make_two_group_instance(0.4, 0.01, 0.05), 2, 0.04),
        (make_flag_instance(7), 7, 0),
        (make_local_instance(7, 1000), 7, 0),
        (make_separate_coef_instance(7), 7, 0),
        (make_weak_instance(1000), 2, 0),
        (make_linear_instance(7, 3), 7, 0),
    ],
)
def test_weights_have_mean_one_and_the_minimax_regret_is_the_closed_form(instance, bound, expected):
    assert instance.mass.sum() == pytest.approx(1)
    assert instance.weights @ instance.mass == pytest.approx(1)
    assert instance.bounds.max() == pytest.approx(bound)
    assert instance.mro.objective == pytest.approx(expected, abs=1e-12)


@given(samples(finite=True), st.sampled_from(["DRO", "MRO", "SMRO"]))
def test_sample_fit_minimises_empirical_criterion(sample, method):
    table = compute_risk_table(sample.instance) + compute_risk_errors(sample)
    if method != "DRO":
        table -= table.min(axis=1, keepdims=True)
    if method == "SMRO":
        table /= sample.instance.weights.max(axis=1, keepdims=True)
    worst = table.max(axis=0)
    assert worst[round(100 * sample.fit(method).item())] <= worst.min() + 1e-12


def test_stacked_instances_match_separate_fits():
    sizes = [100, 10_000]
    stacked = stack_instances(make_weak_instance, sizes).sample(
        Draw(np.random.default_rng(0), 3), sizes
    )
    for point, n in enumerate(sizes):
        single = Sample(make_weak_instance(n), np.array(n), stacked.counts[:, point])
        assert stacked.compute_excess("MRO")[:, point] == pytest.approx(
            single.compute_excess("MRO")
        )


@pytest.mark.parametrize(
    ("instance", "method"),
    [
        (make_bern_instance(), "MRO"),
        (make_bern_instance(), "DRO"),
        (make_atoms_instance(0.5), "DRO"),
        (make_atoms_instance(0.1), "SMRO"),
        (make_atoms_instance(0.1), "moment SMRO"),
    ],
)
def test_relative_error_bound_covers_exact_mean_at_smallest_size(instance, method):
    def compute_scaled_mean(n):
        distribution = binom(n, instance.mass[1])
        n_ones = np.arange(*distribution.interval(1 - 1e-8)).astype(int)
        sample = Sample(instance, np.array(n), np.column_stack([n - n_ones, n_ones]))
        return np.sqrt(n) * distribution.pmf(n_ones) @ sample.compute_excess(method)

    error = compute_scaled_mean(SAMPLE_SIZES[0]) / compute_scaled_mean(SAMPLE_SIZES[-1]) - 1
    assert abs(error) <= bound_relative_error(instance.bounds.max(), SAMPLE_SIZES[0])


def test_check_rate_accepts_stated_error_and_rejects_wrong_exponent():
    noise = 1 + 1e-6 * np.random.default_rng(0).normal(size=(50, len(SAMPLE_SIZES)))
    assert check_rate_in_n(
        "", noise * SAMPLE_SIZES**-0.5 * (1 + bound_relative_error(2, SAMPLE_SIZES)), -0.5, 2
    ).passed
    assert not check_rate_in_n("", noise * SAMPLE_SIZES**-0.52, -0.5, 2).passed


def test_check_violation_rate_accepts_delta_and_rejects_twice_delta():
    bound_ratios = np.linspace(0, 1, 2001)
    assert check_violation_rate("", bound_ratios / 0.95).passed
    assert not check_violation_rate("", bound_ratios / 0.9).passed
    assert compute_slack_factor(bound_ratios / 0.95 / 4) == pytest.approx(4)
