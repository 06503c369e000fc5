"""Groups with Gaussian features and linear or logistic labels, whose regrets are known exactly."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from shiftproof.losses import LOG_LOSS, Array

GROUP_SIZES = {
    "tiny": np.geomspace(8, 1000, 6).round().astype(int),
    "small": np.geomspace(40, 1000, 6).round().astype(int),
    "many": np.geomspace(15, 60, 30).round().astype(int),
    "equal": np.full(6, 200),
}
# How far the coefficients lie from the common ones: in the smallest group, the next, and the rest.
DISAGREEMENTS = {
    "none": (0.0, 0.0, 0.0),
    "mild": (0.3, 0.3, 0.3),
    "strong": (1.0, 1.0, 1.0),
    "smallest": (1.0, 0.0, 0.0),
    "smallest, mild": (0.5, 0.0, 0.0),
    "second smallest, mild": (0.0, 0.5, 0.0),
}
NOISE_RANGES = {"even": (1.0, 1.0), "uneven": (0.5, 2.0)}

# The trapezoid rule converges geometrically on an analytic function with Gaussian tails.
QUADRATURE_NODES = np.linspace(-8, 8, 321)
QUADRATURE_WEIGHTS = np.exp(-(QUADRATURE_NODES**2) / 2) / np.exp(-(QUADRATURE_NODES**2) / 2).sum()


class Cell(NamedTuple):
    """One cell of the factorial design.

    `sizes`, `noise` and `disagreement` are keys of GROUP_SIZES, NOISE_RANGES and DISAGREEMENTS.
    """

    loss: str
    sizes: str
    dimension: int
    noise: str
    disagreement: str
    curvature: float = 0.0


GRID_DISAGREEMENTS = ("none", "mild", "strong", "smallest")
GRID = [
    Cell(*choice)
    for choice in product(
        ("squared_error", "log_loss"), GROUP_SIZES, (4, 20), NOISE_RANGES, GRID_DISAGREEMENTS
    )
]


@dataclass(frozen=True)
class Population:
    """y = x . coefs_k + s_k z in group k, or log odds x . coefs_k and x = z / s_k.

    Here s is `noise_scales` and z is standard normal. A regression adds curvature (x_1^2 - 1),
    which is orthogonal to every linear model's error.
    """

    cell: Cell
    coefs: Array
    noise_scales: Array

    @classmethod
    def draw(cls, cell: Cell, rng: np.random.Generator) -> "Population":
        n_groups = len(GROUP_SIZES[cell.sizes])
        directions = rng.normal(size=(n_groups + 1, cell.dimension))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        distances = np.repeat(DISAGREEMENTS[cell.disagreement], [1, 1, n_groups - 2])
        coefs = directions[0] + distances[:, None] * directions[1:]
        return cls(cell, coefs, rng.permutation(np.geomspace(*NOISE_RANGES[cell.noise], n_groups)))

    def sample(self, rng: np.random.Generator) -> tuple[Array, Array, NDArray[np.intp]]:
        """Return X, y and the group of each row."""
        groups = np.repeat(np.arange(len(self.coefs)), GROUP_SIZES[self.cell.sizes])
        X = rng.normal(size=(len(groups), self.cell.dimension))
        signal, noise_scales = np.vecdot(X, self.coefs[groups]), self.noise_scales[groups]
        if self.cell.loss == "squared_error":
            signal += self.cell.curvature * (X[:, 0] ** 2 - 1)
            return X, signal + noise_scales * rng.normal(size=len(X)), groups
        y = np.sign(signal / noise_scales + rng.logistic(size=len(X)))
        return X / noise_scales[:, None], y, groups

    def compute_regrets(self, coef: Array, intercept: Array | float) -> Array:
        """Return each group's population risk less that of its own coefficients."""
        if self.cell.loss == "squared_error":
            return np.sum((coef - self.coefs) ** 2, axis=1) + intercept**2
        return self._compute_log_loss(coef, intercept) - self._compute_log_loss(self.coefs, 0.0)

    def _compute_log_loss(self, coef: Array, intercept: Array | float) -> Array:
        """E ln(1 + e^f) - E p f, where Stein's lemma gives E p x = coefs E p (1 - p) / s^2."""
        score_stds = np.linalg.norm(coef, axis=-1) / self.noise_scales
        log_odds_stds = np.linalg.norm(self.coefs, axis=1) / self.noise_scales
        scores = intercept + np.outer(score_stds, QUADRATURE_NODES)
        probabilities = expit(np.outer(log_odds_stds, QUADRATURE_NODES))
        mean_variances = probabilities * (1 - probabilities) @ QUADRATURE_WEIGHTS
        cross_term = np.vecdot(coef, self.coefs) / self.noise_scales**2 * mean_variances
        softplus_means = LOG_LOSS.compute_value(scores, np.array(-1.0)) @ QUADRATURE_WEIGHTS
        return softplus_means - cross_term - intercept / 2
