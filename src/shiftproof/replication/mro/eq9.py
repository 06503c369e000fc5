"""Equation 9: Regret_w(f) <= c (empirical regret of f) + c_w epsilon, for every f and w.

Slow form: c = 1, c_w = sigma_w + B_w / sqrt n and epsilon = d_FW / sqrt n, as printed.
Fast form: c = 3, c_w = B_w and epsilon = 16 L / n, where the paper omits the constant.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from shiftproof.minimax.criteria import compute_moment_scale
from shiftproof.replication.checks import Check, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import DELTA, compute_covering_rate, get_grid
from shiftproof.replication.mro._instances import make_flag_instance, restrict_to_grid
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
FAST_CONSTANT = 16


def compute_remainder(sample: Sample, factor: float) -> NDArray:
    """sup Regret_w(f) - factor * empirical regret over f in [0, 1], for each w.

    It is a parabola in f, so the supremum is at an endpoint or at the vertex.
    """
    exact, empirical = sample.instance.quadratics, sample.empirical.quadratics
    curvature = (exact.curvature - factor * empirical.curvature)[..., 0, 0]
    slope = (exact.linear - factor * empirical.linear)[..., 0]
    vertex = np.divide(slope, curvature, out=np.zeros_like(slope), where=curvature < 0).clip(0, 1)
    increase = np.max(
        [f * (curvature * f - 2 * slope) for f in (vertex, np.ones_like(vertex))], axis=0
    )
    origin = np.zeros(1)
    return (
        increase.clip(0)
        + sample.instance.compute_regrets(origin)
        - factor * sample.empirical.compute_regrets(origin)
    )


def compute_fast_bound_ratio(sample: Sample, remainders: NDArray) -> NDArray:
    bound = FAST_CONSTANT * compute_covering_rate(sample)
    return (remainders / sample.instance.bounds).max(axis=-1) / bound


def compute_slow_bound_ratio(sample: Sample) -> NDArray:
    instance, grid = sample.instance, get_grid(sample)
    differences = [
        instance.compute_regrets(f) - sample.empirical.compute_regrets(f) for f in grid.points
    ]
    scales = compute_moment_scale(instance.second_moments, instance.bounds, sample.n)
    complexity = 1 + np.log(grid.size / DELTA) + np.log(len(instance.weights) / DELTA)
    return (np.max(differences, axis=0) / scales).max(axis=-1) * np.sqrt(sample.n) / complexity


def simulate(draw: Draw) -> dict[str, Sample]:
    return {
        "flag n": make_flag_instance(WEIGHT_BOUND).sample(draw, SAMPLE_SIZES),
        "flag B": stack_instances(make_flag_instance, WEIGHT_BOUNDS).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "grid": restrict_to_grid(make_flag_instance(WEIGHT_BOUND)).sample(draw, COVERAGE_SIZE),
    }


def fit(samples: dict[str, Sample]) -> dict:
    fits: dict = {"slow ratio": compute_slow_bound_ratio(samples["grid"])}
    for form, factor in (("slow", 1), ("fast", 3)):
        in_n, in_bound = (compute_remainder(samples[name], factor) for name in ("flag n", "flag B"))
        bound_ratios = compute_fast_bound_ratio(samples["flag n"], in_n)[:, -1]
        fits[form] = {"n": in_n[..., 0], "B": in_bound[..., 1], "fast ratio": bound_ratios}
    return fits


def check(fits: dict, _: None) -> Iterator[Check]:
    slow, fast = fits["slow"], fits["fast"]
    yield check_rate_in_n("slope of the fast remainder in n", fast["n"], -1, 1)
    yield check_rate_in_n("slope in n, c = 1", slow["n"], -0.5, 1)
    yield check_rate_in_bound("slope in B, c = 3", fast["B"], 1)
    # The sample mean of w adds a term to the rare target's remainder, in the ratio 1 - 1 / B.
    yield check_rate_in_bound("slope in B, c = 1", slow["B"], 0.5, 1 / WEIGHT_BOUNDS)
    yield check_violation_rate("violations of the slow form", fits["slow ratio"])
    yield check_violation_rate("violations of the fast form", fast["fast ratio"])
    yield control(
        check_violation_rate("violations of the fast form with c = 1", slow["fast ratio"])
    )


def report(fits: dict, _: None) -> dict[str, Reported]:
    return {
        "slow looseness": compute_slack_factor(fits["slow ratio"]),
        "fast looseness": compute_slack_factor(fits["fast"]["fast ratio"]),
    }


EXPERIMENT = Claim(
    id="mro.eq9",
    source="Equation 9",
    verdict="confirmed",
    figure="fast_rates",
    position=14,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
