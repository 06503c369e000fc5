"""Theorem 4: for squared loss and a convex class, sup_w Regret_w(MRO) <= R* + sqrt(32 u R*) + 22 u,

with u = B L / n. The excess falls as B / n when R* = 0. When R* > 0 the square root is attained,
so the introduction's summary, a rate of B / n, does not hold.
"""

from collections.abc import Iterator

from numpy.typing import NDArray

from shiftproof.replication.checks import Check, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import compute_covering_rate, compute_fast_bound
from shiftproof.replication.mro._instances import (
    make_atoms_instance,
    make_bern_instance,
    make_flag_instance,
    make_local_instance,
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
from shiftproof.replication.mro._sampling import Sample, stack_instances

WEIGHT_BOUND, COVERAGE_SIZE = 10, 10**4


def compute_bound_ratio(sample: Sample, method: str) -> NDArray:
    """The method's excess regret over the theorem's bound."""
    rate = sample.instance.bounds.max(axis=-1) * compute_covering_rate(sample)
    return sample.compute_excess(method, "MRO") / compute_fast_bound(
        sample.compute_optimal_value("MRO"), rate
    )


def simulate(draw: Draw) -> dict[str, dict[str, Sample]]:
    rates = {
        "flag n": make_flag_instance(WEIGHT_BOUND).sample(draw, SAMPLE_SIZES),
        "flag B": stack_instances(make_flag_instance, WEIGHT_BOUNDS).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "bern": make_bern_instance().sample(draw, SAMPLE_SIZES),
        "atoms": make_atoms_instance(0.5).sample(draw, SAMPLE_SIZES),
        "local": stack_instances(make_local_instance, WEIGHT_BOUND, SAMPLE_SIZES).sample(
            draw, SAMPLE_SIZES
        ),
    }
    coverage = {"bern": make_bern_instance(), "flag": make_flag_instance(WEIGHT_BOUND)}
    return {
        "rates": rates,
        "coverage": {
            name: instance.sample(draw, COVERAGE_SIZE) for name, instance in coverage.items()
        },
    }


def fit(samples: dict[str, dict[str, Sample]]) -> dict[str, NDArray]:
    coverage = samples["coverage"]
    return {name: sample.compute_excess("MRO") for name, sample in samples["rates"].items()} | {
        "ratio": compute_bound_ratio(coverage["bern"], "MRO"),
        "flag ratio": compute_bound_ratio(coverage["flag"], "MRO"),
        "DRO ratio": compute_bound_ratio(coverage["bern"], "DRO"),
    }


def check(fits: dict[str, NDArray], _: None) -> Iterator[Check]:
    yield check_rate_in_n("slope of the regret in n, R* = 0", fits["flag n"], -1, WEIGHT_BOUND)
    # The limit is (B + 3) / (16 n).
    yield check_rate_in_bound("slope in B", fits["flag B"], 1, 3 / WEIGHT_BOUNDS)
    yield check_rate_in_n("slope on Bern", fits["bern"], -0.5, 2)
    yield check_rate_in_n("slope on Atoms", fits["atoms"], -0.5, 2)
    yield control(check_rate_in_n("fast rate with R* > 0", fits["bern"], -1, 2))
    yield control(
        check_rate_in_n("slope for a class that is not convex", fits["local"], -1, WEIGHT_BOUND)
    )
    yield check_violation_rate("violations on Bern", fits["ratio"])
    yield check_violation_rate("violations on Flag", fits["flag ratio"])
    yield control(check_violation_rate("violations by DRO", fits["DRO ratio"]))


def report(fits: dict[str, NDArray], _: None) -> dict[str, Reported]:
    return {
        "looseness on Bern": compute_slack_factor(fits["ratio"]),
        "looseness on Flag": compute_slack_factor(fits["flag ratio"]),
    }


EXPERIMENT = Claim(
    id="mro.thm4",
    source="Theorem 4",
    verdict="confirmed",
    figure="fast_rates",
    position=11,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
