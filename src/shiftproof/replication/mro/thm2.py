"""Theorem 2 and equation 13: sup_w Regret_w(MRO) <= R* + 2 max_w e_w with probability 1 - delta,

where e_w = sqrt(2 sigma_w^2 L / n) + 2 B_w L / (3 n) and L = ln(2 |F| |W| / delta).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import compute_risk_deviation, compute_slow_bound, get_grid
from shiftproof.replication.mro._instances import (
    make_bern_instance,
    make_local_instance,
    restrict_to_grid,
)
from shiftproof.replication.mro._rate_checks import (
    LARGE_SAMPLE_SIZE,
    QUICK_REPETITIONS,
    REPETITIONS,
    SAMPLE_SIZES,
    WEIGHT_BOUNDS,
    check_rate_in_bound,
    check_rate_in_n,
    check_violation_rate,
    compute_slack_factor,
)
from shiftproof.replication.mro._sampling import Instance, Sample, stack_instances

LOCAL_BOUND, COVERAGE_SIZE = 4, 10**4


def compute_deviation_ratio(sample: Sample, estimate: Instance) -> NDArray:
    """max_{f, w} |estimated risk - risk| over equation 13's bound."""
    grid = get_grid(sample)
    errors = np.abs(
        grid.tabulate_risks(estimate.quadratics) - grid.tabulate_risks(sample.instance.quadratics)
    )
    return (errors.max(axis=-1) / compute_risk_deviation(sample)).max(axis=-1)


def simulate(draw: Draw) -> dict[str, Sample]:
    return {
        "bern": make_bern_instance().sample(draw, SAMPLE_SIZES),
        "local n": stack_instances(make_local_instance, LOCAL_BOUND, SAMPLE_SIZES).sample(
            draw, SAMPLE_SIZES
        ),
        "local B": stack_instances(make_local_instance, WEIGHT_BOUNDS, LARGE_SAMPLE_SIZE).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "coverage": restrict_to_grid(make_bern_instance()).sample(draw, COVERAGE_SIZE),
    }


def fit(samples: dict[str, Sample]) -> dict[str, NDArray]:
    coverage, local_sample = samples["coverage"], samples["local B"]
    unweighted = replace(coverage.empirical, weights=np.ones((2, 2)))
    fits = {name: samples[name].compute_excess("MRO") for name in ("bern", "local n", "local B")}
    return fits | {
        "bern DRO": samples["bern"].compute_excess("DRO", "MRO"),
        "ratio": coverage.compute_excess("MRO") / compute_slow_bound(coverage),
        "DRO ratio": coverage.compute_excess("DRO", "MRO") / compute_slow_bound(coverage),
        "local ratio": (fits["local B"] / compute_slow_bound(local_sample))[:, -1],
        "deviation": compute_deviation_ratio(coverage, coverage.empirical),
        "unweighted deviation": compute_deviation_ratio(coverage, unweighted),
    }


def check(fits: dict[str, NDArray], _: None) -> Iterator[Check]:
    yield check_rate_in_n("slope of the excess regret in n", fits["bern"], -0.5, 2)
    yield control(check_rate_in_n("slope for DRO", fits["bern DRO"], -0.5, 2))
    yield check_rate_in_n("slope in n on Local", fits["local n"], -0.5, LOCAL_BOUND)
    yield check_rate_in_bound("slope in B on Local", fits["local B"], 0.5)
    yield check_violation_rate("violations", fits["ratio"])
    yield check_violation_rate("violations on Local", fits["local ratio"])
    yield control(check_violation_rate("violations by DRO", fits["DRO ratio"]))
    yield check_violation_rate("violations of equation 13", fits["deviation"])
    yield control(
        check_violation_rate("violations without the weights", fits["unweighted deviation"])
    )


def report(fits: dict[str, NDArray], _: None) -> dict[str, Reported]:
    return {
        "looseness": compute_slack_factor(fits["ratio"]),
        "looseness on Local": compute_slack_factor(fits["local ratio"]),
        "looseness of equation 13": compute_slack_factor(fits["deviation"]),
    }


EXPERIMENT = Claim(
    id="mro.thm2",
    source="Theorem 2",
    verdict="confirmed",
    figure="slow_rates",
    position=6,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
