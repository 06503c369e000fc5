"""The problem instances on which the paper's claims are tested.

The loss is (f(x) - y)^2 throughout. Bern, Atoms, Flag, Local and Weak are the names that the
article gives the instances, and `bound` is B, the largest importance weight.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from shiftproof.replication.mro._sampling import EuclideanBall, Grid, Instance, UnitInterval

# The margin of Local, in standard errors. It maximises margin * Phi(-margin), the mean regret.
LOCAL_MARGIN = 0.75


def make_constant_instance(mass: ArrayLike, y: ArrayLike, weights: ArrayLike) -> Instance:
    """Predict y by a constant in [0, 1]."""
    mass, y, weights = (np.asarray(array, dtype=float) for array in (mass, y, weights))
    return Instance(mass, np.ones((len(y), 1)), y, weights, UnitInterval())


def restrict_to_grid(instance: Instance) -> Instance:
    """Return `instance` with the finite function class 0, 0.01, ..., 1."""
    return replace(instance, functions=Grid(101))


def make_bern_instance(means: ArrayLike = (0.5, 1)) -> Instance:
    """P0 = Ber(1/2) and the targets Ber(mean). Regret is (f - mean)^2; by default R* = 1/16."""
    probabilities = np.asarray(means, dtype=float)
    return make_constant_instance(
        [0.5, 0.5], [0, 1], 2 * np.column_stack([1 - probabilities, probabilities])
    )


def make_atoms_instance(rare_mass: float) -> Instance:
    """P0 = Ber(rare_mass); the targets are y = 0 and 1. Risk and regret are (f - y)^2; R* = 1/4."""
    mass = np.array([1 - rare_mass, rare_mass])
    return make_constant_instance(mass, [0, 1], np.diag(1 / mass))


def make_two_group_instance(distance: float, low_variance: float, high_variance: float) -> Instance:
    """Two equally likely groups with means 1/2 -+ distance/2 and the given variances."""
    means = 0.5 + distance * np.array([-0.5, 0.5])
    deviations = np.sqrt([low_variance, high_variance])
    y = (means[:, None] + deviations[:, None] * [-1, 1]).ravel()
    return make_constant_instance(np.full(4, 0.25), y, [[2, 2, 0, 0], [0, 0, 2, 2]])


def make_flag_instance(bound: float) -> Instance:
    """y ~ Ber(1/2), with the targets P0 and a random 1/B of it. Both regrets are (f - 1/2)^2."""
    mass = np.repeat([1 - 1 / bound, 1 / bound], 2) / 2
    return make_constant_instance(
        mass, [0, 1, 0, 1], np.array([[1, 1, 1, 1], [0, 0, bound, bound]])
    )


def make_local_instance(bound: float, n: int) -> Instance:
    """F = {0, 1} and one target, a random 1/B of P0, under which f = 0 has the regret g.

    With y ~ Ber((1 + g)/2) and g of order sqrt(B/n), MRO selects f = 0 with a fixed probability.
    For fixed g the mean regret would fall exponentially and show no rate.
    """
    gap, base = LOCAL_MARGIN * np.sqrt(bound / n), make_flag_instance(bound)
    mass = base.mass * (1 + gap * (2 * base.y - 1))
    return replace(base, mass=mass, weights=base.weights[1:], functions=Grid(2))


def make_separate_coef_instance(bound: float) -> Instance:
    """Flag with a coefficient for each group, so only the rare group's rows estimate its own."""
    return replace(
        make_flag_instance(bound), X=np.repeat(np.eye(2), 2, axis=0), functions=EuclideanBall(1)
    )


def make_weak_instance(n: int) -> Instance:
    """Two groups with x = n^(-1/4) and x = 1, and y = +-1/2. Risk is 1/4 + (f x)^2, so R* = 0."""
    groups = make_two_group_instance(0, 0.25, 0.25)
    X = np.repeat([n**-0.25, 1], 2)[:, None]
    return replace(groups, X=X, y=groups.y - 0.5, functions=EuclideanBall(0.5))


def make_linear_instance(bound: float, dimension: int) -> Instance:
    """Flag with x uniform on the unit vectors and y = x . beta +- 1/2, where |beta| = 1/2.

    Both regrets are |f - beta|^2 / d, over the unit ball.
    """
    base = make_flag_instance(bound)
    X = np.repeat(np.eye(dimension), 4, axis=0)
    y = 0.5 / np.sqrt(dimension) + np.tile(base.y - 0.5, dimension)
    mass = np.tile(base.mass, dimension) / dimension
    return Instance(mass, X, y, np.tile(base.weights, dimension), EuclideanBall(1))


def compute_regret_inflation(bound: ArrayLike, scale: ArrayLike) -> np.ndarray:
    """The limit in n of SMRO's regret over ERM's, when the rare target's c is `scale` times P0's.

    On Flag and its linear version, the fit is 1 / (1 + sqrt(scale)) of the way from ERM to the
    rare group's fit. Their difference is uncorrelated with ERM and has B - 1 times its variance.
    """
    return 1 + (np.asarray(bound) - 1) / (1 + np.sqrt(scale)) ** 2
