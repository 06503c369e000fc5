"""Example 1: MRO picks f2 and DRO picks f3, provided that 0 < epsilon < 2/5.

The paper gives no range for epsilon, and calls f2's regret larger under P1 when the two are equal.
"""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, control, exactly
from shiftproof.replication.experiment import Claim
from shiftproof.replication.mro._hypothesis_classes import solve_finite

EPSILONS = [Fraction(step, 20) for step in range(11)]
EPSILON_LIMIT = Fraction(2, 5)


def compute_risks(epsilon: Fraction) -> NDArray:
    """The example's table of fractions, with a row for each target."""
    tenths = np.array([[0, 5, 5 + 10 * epsilon], [10, 9, 4]], dtype=object)
    return tenths * Fraction(1, 10)


def compute_regrets(epsilon: Fraction) -> NDArray:
    return compute_risks(epsilon) - compute_risks(epsilon).min(axis=1, keepdims=True)


def find_minimisers(table: NDArray) -> set[int]:
    """The subscripts of all the functions whose worst entry is least."""
    worst = table.max(axis=0)
    return {index + 1 for index, value in enumerate(worst) if value == min(worst)}


def has_printed_solutions(epsilon: Fraction) -> bool:
    regrets, risks = compute_regrets(epsilon), compute_risks(epsilon)
    return find_minimisers(regrets) == {2} and find_minimisers(risks) == {3}


def population() -> dict[str, NDArray]:
    """The subscript that the solver chooses at each epsilon."""
    tables = np.array([compute_risks(epsilon) for epsilon in EPSILONS], dtype=float)
    return {criterion: solve_finite(tables, criterion).point + 1 for criterion in ("mro", "dro")}


def check(_: None, choices: dict[str, NDArray]) -> Iterator[Check]:
    n_exceptions = sum(
        has_printed_solutions(epsilon) != (0 < epsilon < EPSILON_LIMIT) for epsilon in EPSILONS
    )
    yield exactly("exceptions to our range of epsilon", n_exceptions, 0)
    for criterion, compute_table in (("mro", compute_regrets), ("dro", compute_risks)):
        pairs = zip(EPSILONS, choices[criterion], strict=True)
        n_mismatches = sum(
            choice not in find_minimisers(compute_table(epsilon)) for epsilon, choice in pairs
        )
        yield exactly(f"wrong {criterion.upper()} choices by the solver", n_mismatches, 0)
    yield exactly(
        "MRO solutions at epsilon = 0", len(find_minimisers(compute_regrets(Fraction(0)))), 2
    )
    yield exactly(
        "DRO solutions at epsilon = 0.4", len(find_minimisers(compute_risks(EPSILON_LIMIT))), 2
    )
    first, second = compute_regrets(EPSILON_LIMIT / 2)[:, 1]
    yield exactly("difference of f2's regrets", first - second, 0)
    choice_above_limit = int(choices["dro"][EPSILONS.index(Fraction(9, 20))])
    yield control(exactly("DRO's choice at epsilon = 0.45", choice_above_limit, 3))


EXPERIMENT = Claim(
    id="mro.ex1",
    source="Example 1",
    verdict="corrected",
    figure="noise",
    position=2,
    population=population,
    check=check,
)
