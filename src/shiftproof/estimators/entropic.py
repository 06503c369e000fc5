"""Linear models that minimise the entropically regularised Wasserstein worst case."""

from functools import partial
from typing import Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from shiftproof.calibration import PilotFit, calibrate_wasserstein_radius
from shiftproof.estimators import _checks
from shiftproof.estimators._ambiguity import AmbiguitySetModel
from shiftproof.estimators._base import (
    Automatic,
    ClassificationLoss,
    LinearClassifier,
    LinearRegressor,
    RegressionLoss,
)
from shiftproof.linalg.matrices import Matrix
from shiftproof.losses import Loss
from shiftproof.wasserstein.entropic.ball import EntropicBall
from shiftproof.wasserstein.entropic.parameters import EntropicParameters
from shiftproof.wasserstein.entropic.solver import fit_entropic
from shiftproof.wasserstein.entropic.worst_case import (
    EntropicWorstCase,
    compute_entropic_worst_case,
)
from shiftproof.wasserstein.exact.ball import WassersteinBall

# The dual multiplies and divides squares of the parameters, which must stay within a float's range.
SMALLEST_PARAMETER, LARGEST_PARAMETER = 1e-30, 1e30


def _check_parameter(name: str, value: float, allow_zero: bool = True) -> float:
    _checks.check_number(name, value, 0, LARGEST_PARAMETER, "[]" if allow_zero else "(]")
    if 0 < value < SMALLEST_PARAMETER:
        raise ValueError(
            f"A positive {name} must be at least {SMALLEST_PARAMETER:g}; got {value!r}."
        )
    return float(value)


class _EntropicWassersteinModel(AmbiguitySetModel):
    def __init__(
        self,
        radius: float | Automatic,
        epsilon: float | None,
        delta: float,
        sigma: float | None,
        loss: str | Loss,
        fit_intercept: bool,
        tol: float,
        max_iter: int,
    ) -> None:
        self.radius = radius
        self.epsilon = epsilon
        self.delta = delta
        self.sigma = sigma
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to a certified duality gap.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The responses or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Only their ratios matter.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data are invalid, or no coupling satisfies the constraint.

        Warns
        -----
        ConstantModelWarning
            If an explicit size of the ambiguity set gives a constant model.
        ConvergenceWarning
            If the solver stops before `gap_` meets `tol`.
        """
        epsilon, delta, sigma = self._check_parameters()
        data = self._validate_training_data(X, y, sample_weight)
        name = (
            "radius (chosen from the scale of X)" if _checks.is_automatic(self.radius) else "radius"
        )
        self.radius_ = _check_parameter(name, self._resolve_size(data))
        parameters = EntropicParameters(self.radius_, epsilon, delta, sigma)
        solver = partial(fit_entropic, loss=self._get_loss(), parameters=parameters)
        solution = self._run_solver(solver, data)
        self._ball, self.multiplier_ = solution.ball, float(solution.multiplier)
        self.epsilon_, self.sigma_ = solution.ball.epsilon, solution.ball.sigma
        self._warn_if_constant(data)
        return self

    def worst_case(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> EntropicWorstCase:
        """Find the coupling around these rows that maximises the regularised risk.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The responses or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Only their ratios matter.

        Returns
        -------
        EntropicWorstCase
            The exact `objective`, `mean_loss`, `cost`, `divergence` and `multiplier`. Its method
            ``sample(n_draws, random_state)`` draws transported copies of X, whose labels stay y.
        """
        data = self._validate_training_data(X, y, sample_weight, reset=False)
        coef, intercept = self.coef_.ravel(), np.ravel(self.intercept_)[0]
        return compute_entropic_worst_case(*data, self._get_loss(), self._ball, coef, intercept)

    def _check_parameters(self) -> tuple[float | None, float, float | None]:
        """Return epsilon, delta and sigma as floats."""
        EntropicBall.check_loss(self._check_loss())
        _checks.check_number("radius", self.radius, allow_auto=True)
        epsilon = None if self.epsilon is None else _check_parameter("epsilon", self.epsilon)
        delta = _check_parameter("delta", self.delta)
        sigma = (
            None if self.sigma is None else _check_parameter("sigma", self.sigma, allow_zero=False)
        )
        if epsilon == 0 and delta == 0:
            raise ValueError(
                "With epsilon=0 and delta=0 nothing is regularised. Make one positive, or use "
                f"{type(self).__name__.replace('Entropic', '')}(order=2), which is that limit."
            )
        return epsilon, delta, sigma

    def _calibrate_size(self, pilot: PilotFit, excess: float) -> float:
        # Regularisation lowers every model's worst case at least as much as the constant model's,
        # so a radius at which the exact optimum is not constant serves here too.
        return calibrate_wasserstein_radius(pilot, excess, WassersteinBall(0.0, order=2))


class EntropicWassersteinRegressor(_EntropicWassersteinModel, LinearRegressor):
    """Linear regression with an entropically regularised Wasserstein worst case.

    Minimises ``max {E_pi loss - epsilon KL : E_pi |x' - x|^2 + delta KL <= radius^2}``, where KL
    is the divergence of the coupling pi from a reference that adds noise of density proportional to
    ``exp(-|x' - x|^2 / sigma)``. Only the features move, and the fit draws no samples.

    Parameters
    ----------
    radius : float or "auto", default="auto"
        The distance itself, not its square, in the units of X. 0 is plain ERM. "auto" is the
        automatic radius of `WassersteinRegressor` at order 2.
    epsilon : float, default=None
        The weight of the divergence in the objective. None is ``0.1 radius g / n_features``, where
        g is the norm of the loss's gradient in x at the ridge regression of penalty ``radius^2``.
    delta : float, default=0.0
        The weight of the divergence in the constraint. The radius must exceed
        ``sqrt(delta n_features ln(1 + sigma / delta) / 2)``.
    sigma : float, default=None
        Twice the reference's variance in each feature. None is ``2 radius^2 / n_features``, for
        which every delta is feasible, and the constraint is active unless coef or the loss is zero.
    loss : {"squared_error", "absolute_error"} or Loss, default="squared_error"
        The loss of one row. An instance must be quadratic, logistic or piecewise linear.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    tol : float, default=1e-8
        The duality gap at which to stop, relative to the worst-case mean loss.
    max_iter : int, default=1000
        The largest number of solver iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, which are exactly zero whenever a constant model is within `tol`.
    intercept_ : float
        The intercept.
    objective_ : float
        The objective at `coef_` and `intercept_`.
    gap_ : float
        A certified bound on how far `objective_` lies above the optimum.
    n_iter_ : int
        The number of solver iterations.
    radius_, epsilon_, sigma_ : float
        The values used.
    multiplier_ : float
        The Lagrange multiplier of the constraint. Zero means that the radius has no effect.

    References
    ----------
    .. [1] W. Azizian, F. Iutzeler and J. Malick, "Regularization for Wasserstein distributionally
       robust optimization", ESAIM: Control, Optimisation and Calculus of Variations 29, 2023.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import EntropicWassersteinRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(size=200)
    >>> model = EntropicWassersteinRegressor(radius=0.2).fit(X, y)
    >>> worst = model.worst_case(X, y)
    >>> round(float(worst.cost), 6)
    0.04
    >>> worst.sample(n_draws=3).shape
    (3, 200, 2)
    """

    _loss_names = get_args(RegressionLoss)

    def __init__(
        self,
        radius: float | Automatic = "auto",
        *,
        epsilon: float | None = None,
        delta: float = 0.0,
        sigma: float | None = None,
        loss: RegressionLoss | Loss = "squared_error",
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 1000,
    ) -> None:
        super().__init__(radius, epsilon, delta, sigma, loss, fit_intercept, tol, max_iter)


class EntropicWassersteinClassifier(_EntropicWassersteinModel, LinearClassifier):
    """Binary linear classifier with an entropically regularised Wasserstein worst case.

    Minimises ``max {E_pi loss - epsilon KL : E_pi |x' - x|^2 + delta KL <= radius^2}``, where KL
    is the divergence of the coupling pi from a reference that adds noise of density proportional to
    ``exp(-|x' - x|^2 / sigma)``. Only the features move, and the fit draws no samples.

    Parameters
    ----------
    radius : float or "auto", default="auto"
        The distance itself, not its square, in the units of X. 0 is plain ERM. "auto" is the
        automatic radius of `WassersteinClassifier` at order 2.
    epsilon : float, default=None
        The weight of the divergence in the objective. None is ``0.1 radius g / n_features``, where
        g is the norm of the loss's gradient in x at the ridge regression of penalty ``radius^2``.
    delta : float, default=0.0
        The weight of the divergence in the constraint. The radius must exceed
        ``sqrt(delta n_features ln(1 + sigma / delta) / 2)``.
    sigma : float, default=None
        Twice the reference's variance in each feature. None is ``2 radius^2 / n_features``, for
        which every delta is feasible, and the constraint is active unless coef or the loss is zero.
    loss : {"log_loss", "hinge"} or Loss, default="log_loss"
        The loss of one row. An instance must be quadratic, logistic or piecewise linear.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    tol : float, default=1e-8
        The duality gap at which to stop, relative to the worst-case mean loss.
    max_iter : int, default=1000
        The largest number of solver iterations.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    coef_ : ndarray of shape (1, n_features)
        The coefficients, which are exactly zero whenever a constant model is within `tol`.
    intercept_ : ndarray of shape (1,)
        The intercept.
    objective_ : float
        The objective at `coef_` and `intercept_`.
    gap_ : float
        A certified bound on how far `objective_` lies above the optimum.
    n_iter_ : int
        The number of solver iterations.
    radius_, epsilon_, sigma_ : float
        The values used.
    multiplier_ : float
        The Lagrange multiplier of the constraint. Zero means that the radius has no effect.

    References
    ----------
    .. [1] W. Azizian, F. Iutzeler and J. Malick, "Regularization for Wasserstein distributionally
       robust optimization", ESAIM: Control, Optimisation and Calculus of Variations 29, 2023.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import EntropicWassersteinClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(size=200) > 0
    >>> model = EntropicWassersteinClassifier(radius=0.2).fit(X, y)
    >>> worst = model.worst_case(X, y)
    >>> round(float(worst.cost), 6)
    0.04
    >>> worst.sample(n_draws=3).shape
    (3, 200, 2)
    """

    _loss_names = get_args(ClassificationLoss)
    _supports_multiclass = False
    _caps_excess = False

    def __init__(
        self,
        radius: float | Automatic = "auto",
        *,
        epsilon: float | None = None,
        delta: float = 0.0,
        sigma: float | None = None,
        loss: ClassificationLoss | Loss = "log_loss",
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 1000,
    ) -> None:
        super().__init__(radius, epsilon, delta, sigma, loss, fit_intercept, tol, max_iter)
