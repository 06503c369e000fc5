"""Regularised Wasserstein DRO on a finite support, for convex R and S:

    max_pi  <f, pi> - R(pi)   subject to   [pi]_1 = P,   <c, pi> + S(pi) <= radius^order
    = min_{lambda >= 0, phi}  lambda radius^order + E_P max_j (f - lambda c - phi)
                              + (R + lambda S)*(phi).

A coupling pi has a row for each point of P and a column for each atom of the support.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, xlogy

from shiftproof.wasserstein.budget import LagrangianSolution, require_feasible, solve_dual


class Regulariser(Protocol):
    """A pair of closed convex functions R and S of the coupling."""

    def compute_penalties(self, coupling: NDArray) -> tuple[float, float]:
        """R(coupling) and S(coupling)."""

    def maximise_coupling(
        self, scores: NDArray, mass: NDArray, r_weight: float, s_weight: float
    ) -> tuple[NDArray, NDArray]:
        """The coupling with row sums `mass` that maximises <scores, pi> - (r R + s S)(pi),
        and the subgradient phi of r R + s S that proves it optimal."""

    def compute_conjugate(self, potential: NDArray, multiplier: float) -> float:
        """(R + multiplier S)*(potential)."""


def _assign_to_argmax(scores: NDArray, mass: NDArray) -> tuple[NDArray, NDArray]:
    coupling = np.zeros_like(scores)
    coupling[np.arange(len(mass)), scores.argmax(axis=1)] = mass
    return coupling, np.zeros_like(scores)


def _compute_zero_conjugate(potential: NDArray) -> float:
    return np.inf if potential.any() else 0.0


def _require_convex(epsilon: float, delta: float) -> None:
    if not (0 <= epsilon < np.inf and 0 <= delta < np.inf):
        raise ValueError(f"epsilon and delta must be finite and >= 0, not {epsilon} and {delta}.")


@dataclass(frozen=True)
class Entropic:
    """The regulariser R = epsilon KL(pi | pi_0) and S = delta KL(pi | pi_0).

    Parameters
    ----------
    log_reference : ndarray of shape (n_points, n_atoms)
        ln pi_0, such as `FiniteProblem.log_reference` returns.
    epsilon : float
        The weight of KL in the objective, at least 0.
    delta : float, default=0.0
        The weight of KL in the constraint, at least 0.

    Examples
    --------
    >>> import numpy as np
    >>> reference = np.array([[0.5, 0.5]])
    >>> Entropic(np.log(reference), epsilon=0.1).compute_penalties(reference)
    (0.0, 0.0)
    """

    log_reference: NDArray
    epsilon: float
    delta: float = 0.0

    def __post_init__(self) -> None:
        _require_convex(self.epsilon, self.delta)

    def compute_penalties(self, coupling: NDArray) -> tuple[float, float]:
        divergence = float(np.sum(xlogy(coupling, coupling) - coupling * self.log_reference))
        return self.epsilon * divergence, self.delta * divergence

    def maximise_coupling(
        self, scores: NDArray, mass: NDArray, r_weight: float, s_weight: float
    ) -> tuple[NDArray, NDArray]:
        temperature = r_weight * self.epsilon + s_weight * self.delta
        if temperature == 0:
            return _assign_to_argmax(scores, mass)
        logits = (scores - scores.max(axis=1, keepdims=True)) / temperature
        log_coupling = log_softmax(logits + self.log_reference, axis=1) + np.log(mass)[:, None]
        return np.exp(log_coupling), temperature * (log_coupling - self.log_reference + 1)

    def compute_conjugate(self, potential: NDArray, multiplier: float) -> float:
        temperature = self.epsilon + multiplier * self.delta
        if temperature == 0:
            return _compute_zero_conjugate(potential)
        return float(temperature * np.exp(self.log_reference + potential / temperature - 1).sum())


@dataclass(frozen=True)
class Quadratic:
    """The regulariser R = epsilon |pi|^2 / 2 and S = delta |pi|^2 / 2.

    Parameters
    ----------
    epsilon : float
        The weight in the objective, at least 0.
    delta : float, default=0.0
        The weight in the constraint, at least 0. With both weights 0 the problem is exact.

    Examples
    --------
    >>> import numpy as np
    >>> Quadratic(epsilon=2.0, delta=1.0).compute_penalties(np.array([[0.5, 0.5]]))
    (0.5, 0.25)
    """

    epsilon: float
    delta: float = 0.0

    def __post_init__(self) -> None:
        _require_convex(self.epsilon, self.delta)

    def compute_penalties(self, coupling: NDArray) -> tuple[float, float]:
        half_squared_norm = float(np.sum(coupling**2) / 2)
        return self.epsilon * half_squared_norm, self.delta * half_squared_norm

    def maximise_coupling(
        self, scores: NDArray, mass: NDArray, r_weight: float, s_weight: float
    ) -> tuple[NDArray, NDArray]:
        curvature = r_weight * self.epsilon + s_weight * self.delta
        if curvature == 0:
            return _assign_to_argmax(scores, mass)
        # Project each row on its simplex. The threshold is max_k (sum of the k largest - mass) / k.
        scaled_scores = (scores - scores.max(axis=1, keepdims=True)) / curvature
        partial_sums = np.sort(scaled_scores, axis=1)[:, ::-1].cumsum(axis=1) - mass[:, None]
        thresholds = (partial_sums / np.arange(1, scores.shape[1] + 1)).max(axis=1, keepdims=True)
        coupling = np.maximum(scaled_scores - thresholds, 0)
        return coupling, curvature * coupling

    def compute_conjugate(self, potential: NDArray, multiplier: float) -> float:
        curvature = self.epsilon + multiplier * self.delta
        if curvature == 0:
            return _compute_zero_conjugate(potential)
        return float(np.sum(potential**2) / (2 * curvature))


UNREGULARISED = Quadratic(0.0)


@dataclass(frozen=True)
class FiniteProblem:
    """f at each atom, the cost distance^order from each point to each atom, and P's masses."""

    values: NDArray
    costs: NDArray
    mass: NDArray
    radius: float
    order: float

    def __post_init__(self) -> None:
        if self.costs.shape != (*self.mass.shape, *self.values.shape) or self.costs.ndim != 2:
            raise ValueError("costs needs a row for each mass and a column for each value.")
        if not (np.isfinite(self.values).all() and np.isfinite(self.costs).all()):
            raise ValueError("values and costs must not contain NaN or infinity.")
        if not (self.mass.min() > 0 and np.isclose(self.mass.sum(), 1)):
            raise ValueError("mass must be positive and sum to 1.")
        if not (0 <= self.radius < np.inf and 1 <= self.order < np.inf):
            raise ValueError("radius must be at least 0 and order at least 1, both finite.")

    @property
    def budget(self) -> float:
        return self.radius**self.order

    def log_reference(self, sigma: float) -> NDArray:
        """ln pi_0, where pi_0(. | point) is exp(-cost / sigma), normalised for each point."""
        return log_softmax(-self.costs / sigma, axis=1) + np.log(self.mass)[:, None]


@dataclass(frozen=True)
class RegularisedSolution:
    """A feasible `coupling` with objective `value`, and a dual point at most `gap` above it."""

    value: float
    multiplier: float
    potential: NDArray
    coupling: NDArray
    gap: float


def compute_dual_value(
    problem: FiniteProblem, regulariser: Regulariser, multiplier: float, potential: NDArray
) -> float:
    """The dual objective: an upper bound on the value, for any multiplier >= 0 and potential."""
    maxima = (problem.values - multiplier * problem.costs - potential).max(axis=1)
    conjugate = regulariser.compute_conjugate(potential, multiplier)
    return float(multiplier * problem.budget + problem.mass @ maxima + conjugate)


def compute_min_budget(problem: FiniteProblem, regulariser: Regulariser) -> float:
    """min <c, pi> + S(pi) over couplings: the smallest feasible radius^order."""
    coupling, _ = regulariser.maximise_coupling(-problem.costs, problem.mass, 0, 1)
    return float(np.vdot(coupling, problem.costs)) + regulariser.compute_penalties(coupling)[1]


def solve_regularised(problem: FiniteProblem, regulariser: Regulariser) -> RegularisedSolution:
    """Solve the regularised Wasserstein problem on a finite support, and its dual.

    The problem is max <f, pi> - R(pi) subject to <c, pi> + S(pi) <= radius^order, over couplings
    pi whose first marginal is `problem.mass`. The regulariser maximises the Lagrangian in closed
    form, and a safeguarded cutting-plane method minimises the dual over its scalar multiplier.

    Parameters
    ----------
    problem : FiniteProblem
        The values, costs, masses, radius and order.
    regulariser : Regulariser
        The pair (R, S), such as `Entropic` or `Quadratic`.

    Returns
    -------
    RegularisedSolution
        A feasible coupling, a dual point and their duality gap.

    Raises
    ------
    ValueError
        If the problem is not strictly feasible. The message gives the smallest feasible radius.

    References
    ----------
    W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally
    robust optimization. ESAIM: Control, Optimisation and Calculus of Variations 29, 33.

    Examples
    --------
    >>> import numpy as np
    >>> problem = FiniteProblem(np.array([0.0, 1.0]), np.array([[0.0, 1.0]]), np.ones(1), 0.25, 1)
    >>> round(solve_regularised(problem, Quadratic(epsilon=0.1)).value, 6)
    0.21875
    """
    require_feasible(problem.budget, compute_min_budget(problem, regulariser), problem.order)
    # Without this shift a large constant in f would round the transport costs away.
    max_value = float(problem.values.max())
    values = problem.values - max_value

    def maximise_lagrangian(multiplier: float) -> LagrangianSolution[tuple[NDArray, NDArray]]:
        scores = values - multiplier * problem.costs
        coupling, potential = regulariser.maximise_coupling(scores, problem.mass, 1, multiplier)
        objective_penalty, constraint_penalty = regulariser.compute_penalties(coupling)
        objective = float(coupling.sum(axis=0) @ values) - objective_penalty
        cost = float(np.vdot(coupling, problem.costs)) + constraint_penalty
        return LagrangianSolution(multiplier, objective, cost, (coupling, potential))

    initial_multiplier = (float(np.ptp(values)) or 1) / problem.budget
    combination = solve_dual(maximise_lagrangian, problem.budget, initial_multiplier)
    return RegularisedSolution(
        value=max_value + combination.value,
        multiplier=combination.certificate.multiplier,
        potential=combination.certificate.primal[1],
        coupling=np.sum([weight * term.primal[0] for weight, term in combination.terms], axis=0),
        gap=max(combination.gap, 0.0),
    )
