"""What an experiment declares: how to simulate, fit and check it, and where it is reported."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check
from shiftproof.replication.statistics import Estimate

Fits = TypeVar("Fits")


@dataclass(frozen=True)
class Draw:
    """The random number generator and size of one shard, passed to `simulate`.

    Attributes
    ----------
    rng : numpy.random.Generator
        The only permitted source of randomness.
    repetitions : int
        The number of repetitions to draw.
    quick : bool
        Whether this is the reduced run that pytest makes.
    """

    rng: np.random.Generator
    repetitions: int
    quick: bool = False


def seeds(draw: Draw) -> NDArray:
    """Draw one seed for each repetition: a `simulate` for samples too large to store.

    Parameters
    ----------
    draw : Draw
        The shard's generator and size.

    Returns
    -------
    ndarray of shape (n_repetitions,)
        The integer seeds.

    Examples
    --------
    >>> seeds(Draw(np.random.default_rng(0), 3)).shape
    (3,)
    """
    return draw.rng.integers(2**63, size=draw.repetitions)


def for_each_seed(
    repetition: Callable[[np.random.Generator], tuple], record: Callable[..., Fits]
) -> Callable[[NDArray], Fits]:
    """Build the `fit` that corresponds to `simulate=seeds`.

    Parameters
    ----------
    repetition : callable
        Maps a generator to the tuple of one repetition's results.
    record : callable
        The type of the fits, such as a named tuple. Its field j stacks every result j.

    Returns
    -------
    callable
        Maps an array of seeds to a `record`.

    Examples
    --------
    >>> fit = for_each_seed(lambda rng: (rng.random(2),), lambda values: values)
    >>> fit(np.arange(3)).shape
    (3, 2)
    """

    def fit(sample: NDArray) -> Fits:
        results = [repetition(np.random.default_rng(seed)) for seed in sample]
        return record(*map(np.array, zip(*results, strict=True)))

    return fit


@dataclass(frozen=True)
class Table:
    """A table for the report. Strings are plain text, and are escaped.

    Attributes
    ----------
    header : sequence of str
        The column headings.
    rows : sequence of sequences of str, float or Estimate
        The cells, by row.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str | float | Estimate]]


Reported = float | str | Estimate | Table


def _skip_stage(*_: Any) -> None:
    """Return None, the result of a stage that an experiment does not declare."""
    return None


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The stages of an experiment, and its position in the report.

    Attributes
    ----------
    id : str
        The module's path below `shiftproof.replication`, such as "mro.thm2".
    figure : str
        The module of `shiftproof.plots` that draws the experiment.
    position : float
        The sort key in the report.
    check : callable
        `check(fits, population)` yields the checks.
    simulate : callable, optional
        `simulate(draw)` returns one shard's sample, which is pickled.
    fit : callable, optional
        `fit(sample)` returns an array with repetitions along its first axis, or a dataclass, named
        tuple or dictionary of such arrays, so that shards can be concatenated.
    repetitions, quick_repetitions : int, default=0
        The number of repetitions in one shard of the workflow, and in pytest.
    population : callable, optional
        `population()` returns the deterministic results.
    report : callable, optional
        `report(fits, population)` returns further values and tables for the article, by name.
    """

    id: str
    figure: str
    position: float
    check: Callable[[Any, Any], Iterable[Check]]
    simulate: Callable[[Draw], Any] = _skip_stage
    fit: Callable[[Any], Any] = _skip_stage
    repetitions: int = 0
    quick_repetitions: int = 0
    population: Callable[[], Any] = _skip_stage
    report: Callable[[Any, Any], Mapping[str, Reported] | None] = _skip_stage


@dataclass(frozen=True, kw_only=True)
class Claim(Experiment):
    """An `Experiment` that tests a published statement, with at least one negative control.

    Attributes
    ----------
    source : str
        The name of the statement, such as "Theorem 2".
    verdict : {"confirmed", "corrected", "refuted"}
        The verdict that is reported if every check passes; otherwise it is "failed".
    """

    source: str
    verdict: Literal["confirmed", "corrected", "refuted"]


@dataclass(frozen=True)
class Outcome:
    """The results of an experiment, which the checks, plots and report read.

    Attributes
    ----------
    fits : object
        The results of `fit`, concatenated over the shards, or None if there are none.
    population : object
        The result of `population`.
    """

    fits: Any
    population: Any
