"""Validate and convert the arguments of `worst_case_expectation`."""

from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist

MAX_PAIRS = 10**7
# The most points on a box, by dimension. Each limit takes some minutes to solve.
MAX_EXACT_POINTS = {1: 100_000, 2: 50_000, 3: 20_000}
MAX_ENTROPIC_POINTS = {1: 50_000, 2: 10_000, 3: 1_000}
# Budgets and sigma lie within 10^-100 and 10^100, so that their ratios to costs stay finite.
MAX_LOG10_BUDGET = 100
# Squared distances between larger coordinates overflow.
MAX_COORDINATE = 1e150
# The relative distance within which a point equals an atom: some tens of rounding errors.
ATOM_TOLERANCE = 1e-14


def require_at_least(name: str, value: object, minimum: float) -> None:
    if not isinstance(value, Real) or not minimum <= float(value) < np.inf:
        raise ValueError(f"{name} must be a finite number of at least {minimum}, not {value!r}.")


def read_sigma(
    sigma: float | None, radius: float, order: float, dimension: int, entropic: bool
) -> float:
    """By default, the reference kernel's mean cost on R^d, d sigma / order, is radius^order."""
    if radius and abs(order * np.log10(radius)) > MAX_LOG10_BUDGET:
        raise ValueError("radius^order must lie between 1e-100 and 1e100: rescale the points.")
    if sigma is None:
        if entropic and not radius:
            raise ValueError("The entropic problem is not strictly feasible at radius 0.")
        return order * radius**order / dimension
    require_at_least("sigma", sigma, 10.0**-MAX_LOG10_BUDGET)
    return float(sigma)


def read_locations(name: str, locations: ArrayLike) -> NDArray:
    """An (m, d) array; a vector holds m locations on the line."""
    array = np.asarray(locations, dtype=float)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} must have shape (m,) or (m, d) with m, d > 0, not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array.reshape(len(array), -1)


def read_mass(weights: ArrayLike | None, count: int) -> NDArray:
    mass = np.ones(count) if weights is None else np.asarray(weights, dtype=float)
    if mass.shape != (count,):
        raise ValueError(f"weights must have shape ({count},), one a point, not {mass.shape}.")
    if not (np.isfinite(mass).all() and mass.min() >= 0 and mass.max() > 0):
        raise ValueError("weights must be finite, non-negative and not all zero.")
    mass = mass / mass.max()
    return mass / mass.sum()


def wrap_function(f: Callable, scalar_input: bool) -> Callable[[NDArray], NDArray]:
    """f as a map from (m, d) locations to m values."""

    def evaluate_function(locations: NDArray) -> NDArray:
        # A copy, in case f works in place.
        values = np.asarray(f((locations[:, 0] if scalar_input else locations).copy()), dtype=float)
        if values.shape not in ((len(locations),), (len(locations), 1)):
            raise ValueError(
                f"f must be vectorised: given {len(locations)} locations it must return as many "
                f"values, but it returned shape {values.shape}."
            )
        return values.ravel()

    return evaluate_function


def require_finite(values: NDArray, locations: NDArray) -> NDArray:
    """Return the `values` of f at `locations`, or raise at the first that is not finite."""
    finite = np.isfinite(values)
    if not finite.all():
        raise ValueError(f"f is NaN or infinite at {locations[finite.argmin()]}.")
    return values


def read_box(support: tuple, points: NDArray, entropic: bool) -> tuple[NDArray, NDArray]:
    count, dimension = points.shape
    limits = MAX_ENTROPIC_POINTS if entropic else MAX_EXACT_POINTS
    if dimension not in limits:
        raise ValueError(
            f"A box may have at most {max(limits)} dimensions, not {dimension}: the cost of "
            "searching it grows exponentially. Give a finite support, or use a linear estimator."
        )
    if count > limits[dimension]:
        raise ValueError(
            f"This problem takes at most {limits[dimension]:,} points on a box in {dimension} "
            f"dimension(s), not {count:,}. Merge nearby points, and pass their weights."
        )
    if len(support) != 2 or any(np.shape(end) not in ((), (1,), (dimension,)) for end in support):
        raise ValueError(
            f"A tuple support is a box (low, high), each a number or {dimension} number(s). "
            "Give a finite support as an array."
        )
    low, high = (np.full(dimension, end, dtype=float) for end in support)
    if not (low < high).all():
        raise ValueError(f"The box must have low < high, not low={low} and high={high}.")
    if abs(points).max() > MAX_COORDINATE:
        raise ValueError(f"points on a box must be at most {MAX_COORDINATE:g} in magnitude.")
    _require_inside(points, (low <= points) & (points <= high), "the box")
    return low, high


def read_atoms(support: ArrayLike, points: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct atoms of a finite support, and the distance from each point to each."""
    atoms = np.unique(read_locations("support", support), axis=0)
    if atoms.shape[1] != points.shape[1]:
        raise ValueError(
            f"The support has {atoms.shape[1]} dimension(s) and the points {points.shape[1]}."
        )
    if len(points) * len(atoms) > MAX_PAIRS:
        raise ValueError(
            f"{len(points):,} points and {len(atoms):,} atoms make more than {MAX_PAIRS:,} pairs. "
            "Merge equal points, and pass their weights."
        )
    nearest = atoms[cdist(points, atoms).argmin(axis=1)]
    # 0.3 is meant to be an atom of linspace(0, 1, 11), though they differ in the last digit.
    matched = abs(nearest - points) <= ATOM_TOLERANCE * abs(atoms).max(axis=0)
    _require_inside(points, matched, "the finite support (a box is a tuple (low, high))")
    return atoms, cdist(nearest, atoms)


def _require_inside(points: NDArray, inside: NDArray, support_name: str) -> None:
    if not inside.all():
        point = points[inside.all(axis=1).argmin()]
        raise ValueError(f"The point {point} lies outside {support_name}.")
