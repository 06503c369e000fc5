"""The worst-case coupling of a linear model over an entropic Wasserstein ball, and its sampler.

It is the Gibbs distribution pi(dx' | x) ~ exp((loss - lambda |x' - x|^2) / tau) pi_0(dx' | x), for
the transported row x'. The reference pi_0 is N(x, sigma/2 I), lambda is the optimal multiplier of
the ball's constraint, and tau = epsilon + lambda delta is the temperature. Orthogonally to coef,
x' - x is Gaussian with variance tau / (2 mu), where mu = lambda + tau / sigma. Along coef it is
Gaussian for squared error. For other losses it can be bimodal, and is drawn by rejection sampling.

References
----------
W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally robust
optimization. ESAIM: Control, Optimisation and Calculus of Variations 29.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from shiftproof.linalg.matrices import GIGABYTES_PER_ENTRY, Matrix, to_dense
from shiftproof.linalg.weights import normalise_weights
from shiftproof.losses import Array, Loss
from shiftproof.wasserstein.entropic.ball import EntropicBall
from shiftproof.wasserstein.entropic.smoothed_loss import MarginForm

# 2 GB of float64. A larger request raises an error before it can exhaust the memory.
MAX_SAMPLE_ENTRIES = 2**28

# Maps (n_draws, rng) to random changes in the scores, of shape (n_draws, n_samples).
ShiftSampler = Callable[[int, np.random.Generator], Array]


@dataclass(frozen=True)
class EntropicWorstCase:
    """The coupling that maximises a model's regularised risk over an entropic Wasserstein ball.

    The `worst_case` method of `EntropicWassersteinRegressor` and `EntropicWassersteinClassifier`
    returns it. It gives each row x a distribution of transported rows x', which keep the row's
    label and weight. The attributes are computed without sampling.

    Attributes
    ----------
    objective : float
        The regularised worst-case risk, ``mean_loss - epsilon * divergence``.
    mean_loss : float
        The expected loss of the transported rows.
    cost : float
        The transport cost ``E |x' - x|^2``. It satisfies ``cost + delta * divergence <= radius^2``.
    divergence : float
        The Kullback-Leibler divergence of the coupling from the Gaussian reference coupling.
    multiplier : float
        The Lagrange multiplier of the constraint: zero if it is inactive, and inf at radius 0.
    weights : ndarray of shape (n_samples,)
        The probability of each row. They sum to one.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import EntropicWassersteinRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 2))
    >>> y = X @ [2, -1] + rng.normal(size=50)
    >>> model = EntropicWassersteinRegressor(radius=0.2).fit(X, y)
    >>> worst = model.worst_case(X, y)
    >>> round(float(worst.cost), 6)
    0.04
    >>> bool(np.isclose(worst.objective, worst.mean_loss - model.epsilon_ * worst.divergence))
    True
    """

    objective: float
    mean_loss: float
    cost: float
    divergence: float
    multiplier: float
    weights: Array
    _X: Matrix = field(repr=False)
    _coef: Array = field(repr=False)
    _variance: float = field(repr=False)
    _sample_shifts: ShiftSampler | None = field(repr=False)

    def sample(self, n_draws: int = 1, random_state: int | np.random.Generator = 0) -> Array:
        """Draw independent transported copies of X from the coupling.

        Parameters
        ----------
        n_draws : int, default=1
            The number of copies.
        random_state : int or numpy.random.Generator, default=0
            The seed or the generator. Calls with the same seed return the same draws.

        Returns
        -------
        ndarray of shape (n_draws, n_samples, n_features)
            The transported rows, dense even if X is sparse. Row i of each copy has the label y[i].

        Raises
        ------
        ValueError
            If `n_draws` is not a positive integer, or the result would have more than 2^28 entries
            (2 GB) and more entries than X stores.

        Examples
        --------
        >>> import numpy as np
        >>> from shiftproof import EntropicWassersteinRegressor
        >>> X, y = np.array([[0.0], [1.0], [2.0], [3.0]]), np.array([0.1, 0.9, 2.2, 2.8])
        >>> worst = EntropicWassersteinRegressor(radius=0.1).fit(X, y).worst_case(X, y)
        >>> worst.sample(n_draws=5, random_state=1).shape
        (5, 4, 1)
        """
        if not isinstance(n_draws, int | np.integer) or n_draws < 1:
            raise ValueError(f"n_draws must be an integer of at least 1; got {n_draws!r}.")
        shape = (int(n_draws), *self._X.shape)
        if math.prod(shape) > max(MAX_SAMPLE_ENTRIES, self._X.size):
            gigabytes = GIGABYTES_PER_ENTRY * math.prod(shape)
            raise ValueError(
                f"A sample of shape {shape} would take {gigabytes:.1f} GB. Take "
                "fewer draws at a time, or fewer rows."
            )
        rng = np.random.default_rng(random_state)
        draws = rng.normal(scale=math.sqrt(self._variance), size=shape)
        if self._sample_shifts is not None:
            direction = self._coef / (self._coef @ self._coef)
            # Replace the Gaussian component along coef by the sampled change in the score.
            for draw, shifts in zip(draws, self._sample_shifts(n_draws, rng), strict=True):
                draw += np.outer(shifts - draw @ self._coef, direction)
        draws += to_dense(self._X)
        return draws


def compute_entropic_worst_case(
    X: Matrix,
    y: Array,
    weights: Array,
    loss: Loss,
    ball: EntropicBall,
    coef: Array,
    intercept: float,
) -> EntropicWorstCase:
    """Return the worst-case coupling in `ball`, centred on the weighted rows (X, y).

    `weights` are non-negative, on any scale. For a margin-based loss, `y` holds -1 and +1.
    """
    weights, scores = normalise_weights(weights), X @ coef + intercept
    coupling, norm_squared = ball.solve_dual(loss, scores, y, weights, coef), float(coef @ coef)
    sample_shifts: ShiftSampler | None
    if ball.radius == 0 or norm_squared == 0:
        sample_shifts = None
    elif loss.is_quadratic:
        solution = ball.solve_quadratic_dual(norm_squared, float(weights @ np.square(scores - y)))
        sample_shifts = partial(
            _sample_gaussian_shifts, (solution.residual_scale - 1) * (scores - y), solution.variance
        )
    else:
        form = MarginForm.from_loss(loss, y, weights)
        moreau_parameter = ball.compute_moreau_parameter(
            coupling.multiplier, norm_squared / form.unit**2
        )
        temperature = ball.compute_temperature(coupling.multiplier)
        sample_shifts = partial(form.sample, scores / form.unit, moreau_parameter, temperature)

    multiplier, objective, cost, divergence = coupling
    # The variance of each Gaussian coordinate. With no shift along coef, they share the whole cost.
    variance = cost / ball.n_features
    if sample_shifts is not None:
        variance = ball.compute_temperature(multiplier) / (
            2 * ball.compute_effective_multiplier(multiplier)
        )
    mean_loss = objective + ball.epsilon * divergence
    return EntropicWorstCase(
        objective,
        mean_loss,
        cost,
        divergence,
        multiplier,
        weights,
        X,
        coef,
        variance,
        sample_shifts,
    )


def _sample_gaussian_shifts(
    means: Array, variance: float, n_draws: int, rng: np.random.Generator
) -> Array:
    """Draw changes in the scores from N(means, variance), of shape (n_draws, n_samples)."""
    return rng.normal(means, math.sqrt(variance), size=(n_draws, len(means)))
