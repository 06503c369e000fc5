"""Linear models that minimise the worst mean loss over a Wasserstein ball."""

from dataclasses import replace
from functools import partial
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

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
from shiftproof.wasserstein.exact.ball import DUAL_NORMS, WassersteinBall
from shiftproof.wasserstein.exact.solver import fit_wasserstein
from shiftproof.wasserstein.exact.worst_case import WorstCase, compute_worst_case

Order = Literal[1, 2]


class _WassersteinModel(AmbiguitySetModel):
    def __init__(
        self,
        radius: float | Automatic,
        order: Order | None,
        norm: float,
        label_cost: float,
        loss: str | Loss,
        fit_intercept: bool,
        tol: float,
        max_iter: int,
    ) -> None:
        self.radius = radius
        self.order = order
        self.norm = norm
        self.label_cost = label_cost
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
            If a parameter or the data are invalid, or the model exceeds the size limit.

        Warns
        -----
        ConstantModelWarning
            If an explicit size of the ambiguity set gives a constant model.
        ConvergenceWarning
            If the solver stops before `gap_` meets `tol`.
        """
        self._check_parameters()
        data = self._validate_training_data(X, y, sample_weight)
        self.radius_ = self._resolve_size(data)
        solver = partial(fit_wasserstein, loss=self._get_loss(), ball=self._make_ball(self.radius_))
        is_rotation_invariant = self.norm == 2 or self.radius_ == 0
        self.multiplier_ = self._run_solver(solver, data, is_rotation_invariant).multiplier
        self._warn_if_constant(data)
        return self

    def worst_case(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> WorstCase:
        """Find the distribution in the ball around these rows with the highest risk.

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
        WorstCase
            The distribution's `atoms`, `labels` and `weights`, each atom's row in `origins`, and
            the mean loss `value`. At order 1 the supremum may need a vanishing mass moved
            infinitely far. Then `attained` is false, and `shortfall`, at most 1e-8 of the supremum,
            is the distance of `value` from it.
        """
        self._check_parameters()
        data = self._validate_training_data(X, y, sample_weight, reset=False)
        ball = self._make_ball(self._get_current_size())
        coef, intercept = self.coef_.ravel(), np.ravel(self.intercept_)[0]
        worst = compute_worst_case(*data, self._get_loss(), ball, coef, intercept)
        if is_classifier(self):
            return replace(worst, labels=self.classes_[(worst.labels > 0).astype(int)])
        return worst

    def _check_parameters(self) -> None:
        loss = self._check_loss()
        _checks.check_number("radius", self.radius, allow_auto=True)
        _checks.check_number("label_cost", self.label_cost, ends="(]")
        _checks.check_option("norm", self.norm, tuple(DUAL_NORMS))
        if self.order is not None:
            _checks.check_option("order", self.order, get_args(Order))
        self._make_ball(0.0).check_loss(loss)

    def _make_ball(self, radius: float) -> WassersteinBall:
        order = self.order or (2 if self._check_loss().is_quadratic else 1)
        return WassersteinBall(radius, order, self.norm, float(self.label_cost))

    def _calibrate_size(self, pilot: PilotFit, excess: float) -> float:
        return calibrate_wasserstein_radius(pilot, excess, self._make_ball(0.0))


class WassersteinRegressor(_WassersteinModel, LinearRegressor):
    """Linear regression that is robust within a Wasserstein ball around the sample.

    Minimises ``sup {E_Q loss : W_order(Q, sample) <= radius}``, where only the features move. With
    ``|.|*`` the dual of the ground norm, the objective is ``(RMSE + radius |coef|*)^2`` for the
    squared error, and ``MAE + radius |coef|*`` for the absolute error at either order.

    Parameters
    ----------
    radius : float or "auto", default="auto"
        The Wasserstein distance itself, not its power, in the units of X.
        0 is plain ERM. "auto" fits ERM and takes the set in which that fit's
        worst-case risk gives up half of its gain over a constant model, so the robust fit is
        not constant unless ERM's is.
    order : {1, 2}, default=None
        The order of the distance. None is 2 for the squared error, whose worst case is infinite
        at order 1, and 1 for the absolute error.
    norm : {1, 2, inf}, default=2
        The ground norm on the features. With inf, the coefficients are sparse.
    label_cost : float, default=inf
        Must be inf, because a response is never transported.
    loss : {"squared_error", "absolute_error"} or Loss, default="squared_error"
        The loss of one row. An instance must be Lipschitz for order 1, and quadratic,
        logistic or piecewise linear for order 2.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    tol : float, default=1e-8
        The duality gap at which to stop, relative to `objective_`.
    max_iter : int, default=200
        The largest number of solver iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients. One that is zero at the optimum is exactly zero.
    intercept_ : float
        The intercept.
    objective_ : float
        The objective at `coef_` and `intercept_`.
    gap_ : float
        A certified bound on how far `objective_` lies above the optimum.
    n_iter_ : int
        The number of solver iterations.
    radius_ : float
        The radius used.
    multiplier_ : float
        The Lagrange multiplier of the constraint ``E distance^order <= radius^order``.

    References
    ----------
    .. [1] S. Shafieezadeh-Abadeh, D. Kuhn and P. Mohajerin Esfahani, "Regularization via mass
       transportation", Journal of Machine Learning Research 20(103), 2019.
    .. [2] J. Blanchet, Y. Kang and K. Murthy, "Robust Wasserstein profile inference and
       applications to machine learning", Journal of Applied Probability 56(3), 2019.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import WassersteinRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(size=200)
    >>> model = WassersteinRegressor().fit(X, y)
    >>> model.radius_ > 0 and model.gap_ < 1e-7
    True
    >>> bool(np.isclose(model.worst_case(X, y).value, model.objective_))
    True
    """

    _loss_names = get_args(RegressionLoss)

    def __init__(
        self,
        radius: float | Automatic = "auto",
        *,
        order: Order | None = None,
        norm: float = 2,
        label_cost: float = np.inf,
        loss: RegressionLoss | Loss = "squared_error",
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        super().__init__(radius, order, norm, label_cost, loss, fit_intercept, tol, max_iter)


class WassersteinClassifier(_WassersteinModel, LinearClassifier):
    """Binary linear classifier that is robust within a Wasserstein ball around the sample.

    Minimises ``sup {E_Q loss : W_order(Q, sample) <= radius}``. With ``|.|*`` the dual of the
    ground norm, the objective at order 1 with fixed labels is ``mean loss + radius |coef|*``.

    Parameters
    ----------
    radius : float or "auto", default="auto"
        The Wasserstein distance itself, not its power, in the units of X.
        0 is plain ERM. "auto" fits ERM and takes the set in which that fit's
        worst-case risk gives up half of its gain over a constant model, so the robust fit is
        not constant unless ERM's is.
    order : {1, 2}, default=None
        The order of the distance. None is 1.
    norm : {1, 2, inf}, default=2
        The ground norm on the features. With inf, the coefficients are sparse.
    label_cost : float, default=inf
        The transport cost of changing a label. It may be finite at order 1.
    loss : {"log_loss", "hinge"} or Loss, default="log_loss"
        The loss of one row. An instance must be Lipschitz for order 1, and quadratic,
        logistic or piecewise linear for order 2.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    tol : float, default=1e-8
        The duality gap at which to stop, relative to `objective_`.
    max_iter : int, default=200
        The largest number of solver iterations.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    coef_ : ndarray of shape (1, n_features)
        The coefficients. One that is zero at the optimum is exactly zero.
    intercept_ : ndarray of shape (1,)
        The intercept.
    objective_ : float
        The objective at `coef_` and `intercept_`.
    gap_ : float
        A certified bound on how far `objective_` lies above the optimum.
    n_iter_ : int
        The number of solver iterations.
    radius_ : float
        The radius used.
    multiplier_ : float
        The Lagrange multiplier of the constraint ``E distance^order <= radius^order``.

    References
    ----------
    .. [1] S. Shafieezadeh-Abadeh, D. Kuhn and P. Mohajerin Esfahani, "Regularization via mass
       transportation", Journal of Machine Learning Research 20(103), 2019.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import WassersteinClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(size=200) > 0
    >>> model = WassersteinClassifier().fit(X, y)
    >>> model.radius_ > 0 and model.gap_ < 1e-7
    True
    >>> bool(np.isclose(model.worst_case(X, y).value, model.objective_))
    True
    """

    _loss_names = get_args(ClassificationLoss)
    _supports_multiclass = False
    _caps_excess = False

    def __init__(
        self,
        radius: float | Automatic = "auto",
        *,
        order: Order | None = None,
        norm: float = 2,
        label_cost: float = np.inf,
        loss: ClassificationLoss | Loss = "log_loss",
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        super().__init__(radius, order, norm, label_cost, loss, fit_intercept, tol, max_iter)
