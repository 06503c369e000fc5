"""Proposition 1: over Ber(mu) with mu in [1/2, 1], DRO's worst regret is 1/4 and MRO's is 1/16.

Two groups whose means differ by D and whose variances differ by h show the cause. MRO's worst
regret is D^2 / 4 whatever h is, and DRO's is (1 + min(h / D^2, 1))^2 times that.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftproof.replication.checks import Check, at_most, close, control, exactly
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._instances import make_bern_instance, make_two_group_instance
from shiftproof.replication.mro._rate_checks import bound_relative_error
from shiftproof.replication.mro._sampling import Instance, Sample, stack_instances
from shiftproof.replication.statistics import mean, ratio

METHODS = ("DRO", "MRO")
HALF, ONE = Fraction(1, 2), Fraction(1)
LOW_VARIANCE, DISTANCE, SAMPLE_SIZE = 0.01, 0.3, 10**6
HETEROGENEITY = np.linspace(0, 0.15, 11)
MAP_DISTANCES, MAP_HETEROGENEITY = np.linspace(0, 0.5, 41), np.linspace(0, 0.15, 41)
# A gap g leaves f within sqrt(g) of the minimiser, and the solver's gap is under 1e-11.
SOLVER_ERROR = 2e-5


def find_exact_minimiser(offsets: dict[Fraction, Fraction]) -> Fraction:
    """argmin_f max_mu (f - mu)^2 + offsets[mu]: a parabola's vertex, or a crossing of two."""
    crossings = [
        (left + right + (offsets[right] - offsets[left]) / (right - left)) / 2
        for left, right in combinations(offsets, 2)
    ]
    return min(
        [*offsets, *crossings],
        key=lambda f: max((f - mu) ** 2 + offset for mu, offset in offsets.items()),
    )


def predict_regret_ratio(distance: ArrayLike, heterogeneity: ArrayLike) -> NDArray:
    """DRO's worst regret over MRO's, on two groups."""
    return (1 + np.minimum(np.divide(heterogeneity, np.square(distance)), 1)) ** 2


def compute_worst_regret(instance: Instance, method: str) -> NDArray:
    return instance.compute_regrets(instance.solve(method.lower()).point).max(axis=-1)


def simulate(draw: Draw) -> dict[str, Sample]:
    groups = stack_instances(
        make_two_group_instance, DISTANCE, LOW_VARIANCE, LOW_VARIANCE + HETEROGENEITY
    )
    return {
        "bern": make_bern_instance().sample(draw, SAMPLE_SIZE),
        "sweep": groups.sample(draw, SAMPLE_SIZE),
    }


def fit(samples: dict[str, Sample]) -> dict:
    return {
        name: {method: sample.compute_regrets(method).max(axis=-1) for method in METHODS}
        for name, sample in samples.items()
    }


def population() -> dict:
    family = make_bern_instance(np.linspace(0.5, 1, 21))
    parameter_grid = stack_instances(
        make_two_group_instance,
        MAP_DISTANCES[:, None],
        LOW_VARIANCE,
        LOW_VARIANCE + MAP_HETEROGENEITY,
    )
    return {
        "fit": {method: family.solve(method.lower()).point.item() for method in METHODS},
        "regret": {method: compute_worst_regret(family, method) for method in METHODS},
        "map": {
            m: compute_worst_regret(parameter_grid, m).reshape(len(MAP_DISTANCES), -1)
            for m in METHODS
        },
    }


def check(fits: dict, solutions: dict) -> Iterator[Check]:
    regret = solutions["regret"]
    factor = regret["DRO"] / regret["MRO"]
    # The ratio's derivatives in the DRO and MRO fits are at most 16 and 32; 80 exceeds their sum.
    yield close("worst regret, DRO over MRO", factor, 4, 80 * SOLVER_ERROR)
    # Risk is linear in mu and regret is convex in it, so the endpoints of the family suffice.
    dro = find_exact_minimiser({mu: mu * (1 - mu) for mu in (HALF, ONE)})
    mro = find_exact_minimiser(dict.fromkeys((HALF, ONE), Fraction(0)))
    for method, exact, printed in (("DRO", dro, Fraction(1, 4)), ("MRO", mro, Fraction(1, 16))):
        worst = max((exact - mu) ** 2 for mu in (HALF, ONE))
        yield exactly(f"exact worst regret of {method}", worst, printed)
        yield close(f"solver's {method} fit", solutions["fit"][method], float(exact), SOLVER_ERROR)
        sampled, bias = mean(fits["bern"][method]), SAMPLE_SIZE**-0.5
        yield close(f"sampled worst regret of {method}", sampled, float(printed), bias)
    yield exactly("mean at which the regrets tie", (dro + mro) / 2, Fraction(5, 8))

    distances = MAP_DISTANCES[1:, None]
    predicted = distances**2 / 4 * predict_regret_ratio(distances, MAP_HETEROGENEITY)
    for method, closed_form in (("DRO", predicted), ("MRO", distances**2 / 4)):
        error = np.abs(solutions["map"][method][1:] - closed_form).max()
        yield at_most(f"error of {method}'s map", error, SOLVER_ERROR)

    ratios = [ratio(*pair) for pair in zip(*(fits["sweep"][m].T for m in METHODS), strict=True)]
    # Sampling moves a fit by order sqrt(B / n), which is to be compared with the distance.
    relative_error = bound_relative_error(2, SAMPLE_SIZE) / DISTANCE
    expected = predict_regret_ratio(DISTANCE, HETEROGENEITY)
    for h, measured, value in zip(HETEROGENEITY, ratios, expected, strict=True):
        yield close(f"sampled ratio at h = {h:.3g}", measured, value, float(value * relative_error))
    yield control(close("ratio with equal noise", ratios[0], 4, float(4 * relative_error)))


def report(*_: object) -> dict[str, Reported]:
    return {"n": SAMPLE_SIZE}


EXPERIMENT = Claim(
    id="mro.prop1",
    source="Proposition 1",
    verdict="confirmed",
    figure="noise",
    position=1,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=1000,
    quick_repetitions=100,
)
