"""Theorem 7: with c_w = s_w + B_w / sqrt n, Regret_w(SMRO) <= c_w (R*_c + kappa) for every w.

Here s_w^2 is the sample's mean of w^2, R*_c = inf_f sup_w Regret_w(f) / c_w changes with the
sample, and kappa <= 16 L / (3 sqrt n) is `compute_moment_bound`.
"""

from collections.abc import Iterator

from numpy.typing import NDArray

from shiftproof.replication.checks import Check, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import compute_moment_bound
from shiftproof.replication.mro._instances import (
    make_atoms_instance,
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
from shiftproof.replication.mro._sampling import Sample, stack_instances

METHOD = "moment SMRO"
RARE_MASS, COVERAGE_SIZE = 0.1, 10**5


def simulate(draw: Draw) -> dict[str, Sample]:
    return {
        "atoms": make_atoms_instance(RARE_MASS).sample(draw, SAMPLE_SIZES),
        "local B": stack_instances(make_local_instance, WEIGHT_BOUNDS, LARGE_SAMPLE_SIZE).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "coverage": restrict_to_grid(make_bern_instance()).sample(draw, COVERAGE_SIZE),
    }


def fit(samples: dict[str, Sample]) -> dict[str, NDArray]:
    coverage = samples["coverage"]
    return {
        "atoms": samples["atoms"].compute_excess(METHOD),
        "unscaled": samples["atoms"].compute_excess("MRO", METHOD),
        "local B": samples["local B"].compute_regrets(METHOD)[..., 0],
        "ratio": coverage.compute_excess(METHOD) / compute_moment_bound(coverage),
        "DRO ratio": coverage.compute_excess("DRO", METHOD) / compute_moment_bound(coverage),
        # Rounding to the grid removes the excess on Bern, so the slack is measured on Local.
        "local ratio": (
            samples["local B"].compute_excess(METHOD) / compute_moment_bound(samples["local B"])
        )[:, 0],
    }


def check(fits: dict[str, NDArray], _: None) -> Iterator[Check]:
    yield check_rate_in_n("slope of the scaled excess in n", fits["atoms"], -0.5, 1 / RARE_MASS)
    yield control(
        check_rate_in_n("slope without the scales", fits["unscaled"], -0.5, 1 / RARE_MASS)
    )
    yield check_rate_in_bound("slope of the regret in B", fits["local B"], 0.5)
    yield check_violation_rate("violations on Bern", fits["ratio"])
    yield check_violation_rate("violations on Local", fits["local ratio"])
    yield control(check_violation_rate("violations by DRO", fits["DRO ratio"]))


def report(fits: dict[str, NDArray], _: None) -> dict[str, Reported]:
    return {"looseness": compute_slack_factor(fits["local ratio"])}


EXPERIMENT = Claim(
    id="mro.thm7",
    source="Theorem 7",
    verdict="confirmed",
    figure="scaling",
    position=15,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
