"""Linear models that minimise the worst mean loss over a set of reweightings of the sample."""

from functools import partial
from typing import Literal, Self, get_args

from numpy.typing import ArrayLike

from shiftproof.calibration import PilotFit, calibrate_divergence_radius, calibrate_tail
from shiftproof.divergence.ambiguity_sets import (
    CressieReadBall,
    CVaRBall,
    DivergenceBall,
    WorstCaseWeights,
)
from shiftproof.divergence.solver import fit_divergence
from shiftproof.estimators import _checks
from shiftproof.estimators._ambiguity import AmbiguitySetModel
from shiftproof.estimators._base import (
    Automatic,
    ClassificationLoss,
    LinearClassifier,
    LinearRegressor,
    RegressionLoss,
    resolve_alpha,
)
from shiftproof.linalg.matrices import Matrix
from shiftproof.losses import Loss

Divergence = Literal["cvar", "chi2", "kl", "cressie_read"]


class _DivergenceModel(AmbiguitySetModel):
    def __init__(
        self,
        divergence: Divergence,
        tail: float | Automatic,
        radius: float | Automatic,
        k: float,
        loss: str | Loss,
        alpha: float | Automatic,
        fit_intercept: bool,
        tol: float,
        max_iter: int,
    ) -> None:
        self.divergence = divergence
        self.tail = tail
        self.radius = radius
        self.k = k
        self.loss = loss
        self.alpha = alpha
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
        self.alpha_ = resolve_alpha(self.alpha, data)
        size = self._resolve_size(data, self.alpha_)
        self.tail_ = size if self.divergence == "cvar" else None
        self.radius_ = None if self.divergence == "cvar" else size
        ball = self._make_ball(size)
        self._run_solver(
            partial(fit_divergence, loss=self._get_loss(), ball=ball, alpha=self.alpha_), data
        )
        self._warn_if_constant(data, self.alpha_)
        return self

    def worst_case(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> WorstCaseWeights:
        """Find the reweighting of these rows, within the ambiguity set, with the highest risk.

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
        WorstMean
            The rows' probabilities `weights`, their `importance_weights` w, and the mean loss
            `value`, which on the training rows is `objective_` less the penalty.
        """
        self._check_parameters()
        data = self._validate_training_data(X, y, sample_weight, reset=False)
        losses = self._get_loss().compute_value(self._compute_scores(data.X), data.y)
        return self._make_ball(self._get_current_size()).compute_worst_mean(
            losses, data.sample_weight
        )

    @property
    def _size_parameter(self) -> str:
        return "tail" if self.divergence == "cvar" else "radius"

    @property
    def _exponent(self) -> float:
        """The k of the Cressie-Read family, whose limit at 1 is the KL divergence."""
        return float({"kl": 1, "chi2": 2}.get(self.divergence, self.k))

    def _check_parameters(self) -> None:
        _checks.check_option("divergence", self.divergence, get_args(Divergence))
        _checks.check_number("tail", self.tail, 0, 1, "(]", allow_auto=True)
        _checks.check_number("radius", self.radius, allow_auto=True)
        _checks.check_number("k", self.k, 1, ends="()")
        _checks.check_number("alpha", self.alpha, allow_auto=True)

    def _make_ball(self, size: float) -> DivergenceBall:
        if self.divergence == "cvar":
            return CVaRBall(size)
        return CressieReadBall(size, self._exponent)

    def _calibrate_size(self, pilot: PilotFit, excess: float) -> float:
        if self.divergence == "cvar":
            return calibrate_tail(pilot, excess)
        return calibrate_divergence_radius(pilot, excess, self._exponent)


class DivergenceRegressor(_DivergenceModel, LinearRegressor):
    """Linear regression that is robust to reweightings of the sample.

    Minimises ``max_w mean_i w_i loss_i + alpha/2 |coef|^2``, where the weights w are non-negative,
    have mean one, and lie in the ambiguity set that `divergence` names.

    Parameters
    ----------
    divergence : {"cvar", "chi2", "kl", "cressie_read"}, default="cvar"
        "cvar" is ``w <= 1 / tail``, which gives the mean of the worst `tail` of the losses. "kl" is
        ``E w ln w <= radius``. "cressie_read" is ``E w^k <= 1 + k (k - 1) radius``, and "chi2" is
        its case k = 2.
    tail : float in (0, 1] or "auto", default="auto"
        Used by "cvar"; 1 is plain ERM. "auto" fits ERM and takes the set in which that fit's
        worst-case risk gives up half of its gain over a constant model, so the robust fit is
        not constant unless ERM's is.
    radius : float or "auto", default="auto"
        Used by the other divergences; 0 is plain ERM. "auto" follows the same rule as for `tail`.
    k : float, default=2.0
        The exponent of "cressie_read", greater than 1.
    loss : {"squared_error", "absolute_error"} or Loss, default="squared_error"
        The loss of one row. An instance must be smooth or piecewise linear.
    alpha : float or "auto", default=0.0
        The ridge penalty. "auto" is 1 / n for Kish's effective sample size n, which is
        scikit-learn's ``C=1``, and less if the variances of the columns sum to under 1.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    tol : float, default=1e-8
        The duality gap at which to stop, relative to `objective_`.
    max_iter : int, default=200
        The largest number of solver iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    objective_ : float
        The objective at `coef_` and `intercept_`.
    gap_ : float
        A certified bound on how far `objective_` lies above the optimum.
    n_iter_ : int
        The number of solver iterations.
    tail_, radius_ : float or None
        The size of the ambiguity set. The one that `divergence` does not use is None.
    alpha_ : float
        The ridge penalty used.

    References
    ----------
    .. [1] R. T. Rockafellar and S. Uryasev, "Optimization of conditional value-at-risk",
       Journal of Risk 2(3), 2000.
    .. [2] J. C. Duchi and H. Namkoong, "Learning models with uniform performance via
       distributionally robust optimization", Annals of Statistics 49(3), 2021.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import DivergenceRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(size=200)
    >>> model = DivergenceRegressor(tail=0.8).fit(X, y)
    >>> model.gap_ < 1e-7
    True
    >>> float(model.worst_case(X, y).importance_weights.max())
    1.25
    """

    _loss_names = get_args(RegressionLoss)

    def __init__(
        self,
        divergence: Divergence = "cvar",
        *,
        tail: float | Automatic = "auto",
        radius: float | Automatic = "auto",
        k: float = 2.0,
        loss: RegressionLoss | Loss = "squared_error",
        alpha: float | Automatic = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        super().__init__(divergence, tail, radius, k, loss, alpha, fit_intercept, tol, max_iter)


class DivergenceClassifier(_DivergenceModel, LinearClassifier):
    """Linear classifier that is robust to reweightings of the sample.

    Minimises ``max_w mean_i w_i loss_i + alpha/2 |coef|^2``, where the weights w are non-negative,
    have mean one, and lie in the ambiguity set that `divergence` names.

    Parameters
    ----------
    divergence : {"cvar", "chi2", "kl", "cressie_read"}, default="cvar"
        "cvar" is ``w <= 1 / tail``, which gives the mean of the worst `tail` of the losses. "kl" is
        ``E w ln w <= radius``. "cressie_read" is ``E w^k <= 1 + k (k - 1) radius``, and "chi2" is
        its case k = 2.
    tail : float in (0, 1] or "auto", default="auto"
        Used by "cvar"; 1 is plain ERM. "auto" fits ERM and takes the set in which that fit's
        worst-case risk gives up half of its gain over a constant model, so the robust fit is
        not constant unless ERM's is.
    radius : float or "auto", default="auto"
        Used by the other divergences; 0 is plain ERM. "auto" follows the same rule as for `tail`.
    k : float, default=2.0
        The exponent of "cressie_read", greater than 1.
    loss : {"log_loss", "hinge"} or Loss, default="log_loss"
        The loss of one row. An instance must be smooth or piecewise linear.
        "hinge" takes two classes.
    alpha : float or "auto", default="auto"
        The ridge penalty. "auto" is 1 / n for Kish's effective sample size n, which is
        scikit-learn's ``C=1``, and less if the variances of the columns sum to under 1.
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
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    objective_ : float
        The objective at `coef_` and `intercept_`.
    gap_ : float
        A certified bound on how far `objective_` lies above the optimum.
    n_iter_ : int
        The number of solver iterations.
    tail_, radius_ : float or None
        The size of the ambiguity set. The one that `divergence` does not use is None.
    alpha_ : float
        The ridge penalty used.

    References
    ----------
    .. [1] R. T. Rockafellar and S. Uryasev, "Optimization of conditional value-at-risk",
       Journal of Risk 2(3), 2000.
    .. [2] J. C. Duchi and H. Namkoong, "Learning models with uniform performance via
       distributionally robust optimization", Annals of Statistics 49(3), 2021.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import DivergenceClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(size=200) > 0
    >>> model = DivergenceClassifier(tail=0.8).fit(X, y)
    >>> model.gap_ < 1e-7
    True
    >>> float(model.worst_case(X, y).importance_weights.max())
    1.25
    """

    _loss_names = get_args(ClassificationLoss)

    def __init__(
        self,
        divergence: Divergence = "cvar",
        *,
        tail: float | Automatic = "auto",
        radius: float | Automatic = "auto",
        k: float = 2.0,
        loss: ClassificationLoss | Loss = "log_loss",
        alpha: float | Automatic = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        super().__init__(divergence, tail, radius, k, loss, alpha, fit_intercept, tol, max_iter)
