"""Debiased against plug-in MRO, in exact population worst regret, over a grid of populations.

In each cell, the ratio to plug-in MRO's regret must be at most 0.2 where the groups agree and some
are small, and at most 1.05 everywhere. The first limit is not checked in the two cells where pooled
ERM also exceeds it. Those cells and the off-grid cells are reported without a check.
"""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.linalg.design import Design
from shiftproof.losses import LOSSES, Array
from shiftproof.minimax.solver import fit_minimax
from shiftproof.minimax.targets import GroupTargets
from shiftproof.optimize.erm import EmpiricalRisk, minimise_risk
from shiftproof.optimize.result import StoppingCriterion
from shiftproof.replication.checks import Check, at_most, control
from shiftproof.replication.experiment import Draw, Experiment, Reported
from shiftproof.replication.statistics import Estimate, ratio
from shiftproof.replication.studies._group_models import GRID, Cell, Population

AGREEING_RATIO_LIMIT, RATIO_LIMIT = 0.2, 1.05
# Far below the Monte Carlo error of any regret here.
TOLERANCE = 1e-4
# A cell whose ratio is close to a limit averages this many samples in each repetition.
BORDERLINE_SAMPLES = 8
_BASE_CELL = Cell("squared_error", "small", 4, "even", "none")
OFF_GRID_CELLS = {
    "smallest half as far": _BASE_CELL._replace(disagreement="smallest, mild"),
    "second smallest": _BASE_CELL._replace(disagreement="second smallest, mild"),
    "curved": _BASE_CELL._replace(curvature=1.0),
}
CELLS = [*GRID, *OFF_GRID_CELLS.values()]


class WorstRegrets(NamedTuple):
    """Each method's worst regret, of shape (repetitions, len(CELLS))."""

    erm: Array
    plugin: Array
    debiased: Array


def simulate(draw: Draw) -> NDArray:
    n_seeds = 1 if draw.quick else BORDERLINE_SAMPLES
    return draw.rng.integers(2**63, size=(draw.repetitions, len(CELLS), n_seeds))


def compute_worst_regrets(cell: Cell, seed: int) -> list[float]:
    """Draw a population and one sample from it, and score the three methods on that sample."""
    rng = np.random.default_rng(seed)
    population, loss = Population.draw(cell, rng), LOSSES[cell.loss]
    X, y, groups = population.sample(rng)
    ones, design = np.ones(len(y)), Design.from_data(X)
    targets = GroupTargets(np.unique(groups), ones, 1 / np.bincount(groups)[groups], groups)
    stopping = StoppingCriterion(TOLERANCE)
    pooled = minimise_risk(EmpiricalRisk(design, loss, y, ones, 0.0), stopping).point
    models: list[tuple[Array, Array | float]] = [design.scaling.compute_coefficients(pooled)]
    for baseline in ("plugin", "debiased"):
        solution = fit_minimax(X, y, loss, targets, baseline=baseline, stopping=stopping)
        if not solution.converged:
            raise RuntimeError(f"The {baseline} fit did not converge on {cell} with seed {seed}.")
        models.append(solution.point)
    return [float(population.compute_regrets(*model).max()) for model in models]


def _is_borderline(cell: Cell) -> bool:
    """Return whether the cell's ratio is close to a limit, and so needs more samples.

    These are the cells where a difference in one group is hardest to detect, except those where
    separable groups make the plug-in fit much worse.
    """
    if cell.loss == "log_loss" and cell.sizes in ("tiny", "many"):
        return False
    if cell.sizes == "equal":
        return cell.disagreement == "smallest"
    return cell.dimension == 4 and cell.disagreement not in ("mild", "strong")


def fit(seeds: NDArray) -> WorstRegrets:
    def compute_mean_regrets(cell: Cell, cell_seeds: NDArray) -> Array:
        used_seeds = cell_seeds if _is_borderline(cell) else cell_seeds[:1]
        return np.mean([compute_worst_regrets(cell, seed) for seed in used_seeds], axis=0)

    regrets = [list(map(compute_mean_regrets, CELLS, repetition)) for repetition in seeds]
    return WorstRegrets(*np.moveaxis(np.array(regrets), -1, 0))


def estimate_regret_ratio(regrets: Array, plugin: Array, *cells: Cell) -> Estimate:
    """Return the ratio of mean worst regrets, averaged over the cells."""
    columns = [CELLS.index(cell) for cell in cells]
    return ratio(regrets[:, columns], plugin[:, columns])


AGREEING_SMALL_CELLS = [
    cell for cell in GRID if cell.disagreement == "none" and cell.sizes != "equal"
]
# Most groups are separable here, so their baselines are zero and plug-in MRO reduces to DRO.
SEPARABLE_CELLS = [cell for cell in AGREEING_SMALL_CELLS if cell[:3] == ("log_loss", "many", 20)]
CHECKED_AGREEING_CELLS = [cell for cell in AGREEING_SMALL_CELLS if cell not in SEPARABLE_CELLS]
# The groups differ detectably, so pooled ERM must exceed RATIO_LIMIT: the control.
HETEROGENEOUS_CELLS = [
    cell
    for cell in GRID
    if cell.loss == "squared_error"
    and cell.sizes in ("small", "equal")
    and cell.disagreement in ("strong", "smallest")
]


def check(fits: WorstRegrets, _: None) -> Iterator[Check]:
    def find_highest_ratio(cells: list[Cell]) -> Estimate:
        """Return the ratio with the highest lower confidence limit, which decides the check."""
        estimates = (estimate_regret_ratio(fits.debiased, fits.plugin, cell) for cell in cells)
        return max(estimates, key=lambda estimate: estimate.check_interval[0])

    agreeing = estimate_regret_ratio(fits.debiased, fits.plugin, *AGREEING_SMALL_CELLS)
    yield at_most("regret over plug-in, groups agree", agreeing, AGREEING_RATIO_LIMIT)
    yield at_most(
        "each cell where groups agree",
        find_highest_ratio(CHECKED_AGREEING_CELLS),
        AGREEING_RATIO_LIMIT,
    )
    yield at_most("each cell", find_highest_ratio(GRID), RATIO_LIMIT)
    strong_cells = [cell for cell in GRID if cell.disagreement == "strong"]
    differing = estimate_regret_ratio(fits.debiased, fits.plugin, *strong_cells)
    yield control(at_most("regret over plug-in, groups differ", differing, AGREEING_RATIO_LIMIT))
    erm_ratio = estimate_regret_ratio(fits.erm, fits.plugin, *HETEROGENEOUS_CELLS)
    yield control(at_most("ERM over plug-in", erm_ratio, RATIO_LIMIT))


def report(fits: WorstRegrets, _: None) -> dict[str, Reported]:
    ratios = {cell: estimate_regret_ratio(fits.debiased, fits.plugin, cell) for cell in CELLS}
    return {
        "cells": len(GRID),
        "samples": len(fits.plugin),
        "close samples": len(fits.plugin) * BORDERLINE_SAMPLES,
        "agreeing cells": len(CHECKED_AGREEING_CELLS),
        "worst agreeing": max(
            (ratios[cell] for cell in CHECKED_AGREEING_CELLS), key=attrgetter("value")
        ),
        "worst": max((ratios[cell] for cell in GRID), key=attrgetter("value")),
        "beyond ERM": estimate_regret_ratio(fits.debiased, fits.plugin, *SEPARABLE_CELLS),
        "ERM there": estimate_regret_ratio(fits.erm, fits.plugin, *SEPARABLE_CELLS),
        **{name: ratios[cell] for name, cell in OFF_GRID_CELLS.items()},
    }


EXPERIMENT = Experiment(
    id="studies.debiased",
    figure="debiased",
    position=201,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=14,
    quick_repetitions=2,
)
