"""Linear models that minimise the worst risk or regret over a finite family of targets."""

from functools import partial
from typing import ClassVar, Literal, Self, get_args

from numpy.typing import ArrayLike

from shiftproof.estimators import _checks
from shiftproof.estimators._base import (
    Automatic,
    LinearClassifier,
    LinearModel,
    LinearRegressor,
    resolve_alpha,
)
from shiftproof.estimators._targets import (
    check_targets_given,
    read_scales,
    read_targets,
    warn_if_targets_small,
)
from shiftproof.linalg.matrices import Matrix
from shiftproof.losses import Loss
from shiftproof.minimax.solver import fit_minimax

Criterion = Literal["mro", "smro", "dro"]
Baseline = Literal["debiased", "plugin"]
ScaleRule = Literal["bound", "moment"]


class _MinimaxModel(LinearModel):
    __metadata_request__fit: ClassVar = {"groups": True, "importance_weights": True}

    def __init__(
        self,
        criterion: Criterion,
        loss: str | Loss,
        alpha: float | Automatic,
        scale: ScaleRule | ArrayLike,
        baseline: Baseline,
        normalize: bool,
        require_groups: bool,
        fit_intercept: bool,
        tol: float,
        max_iter: int,
    ) -> None:
        self.criterion = criterion
        self.loss = loss
        self.alpha = alpha
        self.scale = scale
        self.baseline = baseline
        self.normalize = normalize
        self.require_groups = require_groups
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        importance_weights: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to the targets, to a certified duality gap.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The responses or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Only their ratios matter.
        groups : array-like of shape (n_samples,) or DataFrame, default=None
            A label for each row. Each label, or combination of a DataFrame's columns, is a target.
        importance_weights : array-like of shape (n_samples, K), default=None
            Instead of `groups`, the density ratio of each target to the sample.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data are invalid, or `require_groups` finds no targets.

        Warns
        -----
        EffectiveSampleSizeWarning
            If a target's effective sample size is too small for the number of coefficients.
        ConvergenceWarning
            If the solver stops before `gap_` meets `tol`.
        """
        self._check_parameters()
        data = self._validate_training_data(X, y, sample_weight)
        check_targets_given(self, groups, importance_weights)
        targets = read_targets(groups, importance_weights, data.sample_weight, self.normalize)
        self.alpha_ = resolve_alpha(self.alpha, data)
        solver = partial(
            fit_minimax,
            loss=self._get_loss(),
            targets=targets,
            criterion=self.criterion,
            scales=read_scales(self.criterion, self.scale, targets),
            baseline=self.baseline,
            alpha=self.alpha_,
        )
        # The targets hold the sample's weights already.
        solution = self._run_solver(lambda X, y, _, **options: solver(X, y, **options), data)
        self.groups_, self.adversary_ = targets.labels, solution.adversary
        self.risks_, self.baselines_ = solution.risks, solution.baselines
        self.regrets_ = self.risks_ - self.baselines_
        self.effective_sample_sizes_ = targets.effective_sizes
        if groups is not None or importance_weights is not None:
            warn_if_targets_small(targets, self.n_features_in_ + self.fit_intercept)
        return self

    def _check_parameters(self) -> None:
        _checks.check_option("criterion", self.criterion, get_args(Criterion))
        _checks.check_option("baseline", self.baseline, get_args(Baseline))
        _checks.check_number("alpha", self.alpha, allow_auto=True)
        if self.loss in ("absolute_error", "hinge"):
            raise ValueError(
                f"{type(self).__name__} takes Newton steps, so it needs "
                f"loss={self._loss_names[0]!r}; {self.loss!r} is not differentiable."
            )


class MinimaxRegressor(_MinimaxModel, LinearRegressor):
    """Linear regression that minimises the worst regret or risk over K target distributions.

    Minimises ``max_k (R_k - b_k) / c_k``, where ``R_k = mean_i w_k(z_i) loss_i + alpha/2 |coef|^2``
    and w_k are the importance weights of target k.

    Parameters
    ----------
    criterion : {"mro", "smro", "dro"}, default="mro"
        The worst regret (c_k = 1), the worst scaled regret, or the worst risk (b_k = 0, c_k = 1).
    loss : {"squared_error"} or Loss, default="squared_error"
        The loss of one row. An instance must be smooth.
    alpha : float or "auto", default=0.0
        The ridge penalty. "auto" is 1 / n for Kish's effective sample size n, which is
        scikit-learn's ``C=1``, and less if the variances of the columns sum to under 1.
        It is part of every risk, and so of every baseline.
    scale : {"bound", "moment"} or array-like of shape (K,), default="bound"
        c_k for "smro": the largest importance weight B_k, or ``sqrt(mean w_k^2) + B_k / sqrt(n)``
        for Kish's effective sample size n, or positive numbers in the order of `groups_`.
    baseline : {"debiased", "plugin"}, default="debiased"
        b_k: "plugin" is the infimum of R_k, and "debiased" corrects its optimism on a small target.
    normalize : bool, default=True
        Whether to scale each column of `importance_weights` to mean 1.
    require_groups : bool, default=True
        Whether `fit` raises without `groups` or `importance_weights`. If False, the only target is
        then the sample, and the fit is plain ERM.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    tol : float, default=1e-8
        The duality gap at which to stop, relative to the scaled risks ``R_k / c_k``.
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
    alpha_ : float
        The ridge penalty used.
    groups_ : ndarray of shape (K,)
        The sorted group labels, or the names or indices of the columns of weights.
    risks_, baselines_, regrets_ : ndarray of shape (K,)
        R_k, b_k and R_k - b_k.
    adversary_ : ndarray of shape (K,)
        The optimal mixture of targets: the fit minimises ``sum_k adversary_k R_k / c_k``.
    effective_sample_sizes_ : ndarray of shape (K,)
        Kish's ``(sum w)^2 / sum w^2`` for each target's row weights.

    References
    ----------
    .. [1] A. Agarwal and T. Zhang, "Minimax regret optimization for robust machine learning under
       distribution shift", Conference on Learning Theory, 2022.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import MinimaxRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(size=200)
    >>> groups = np.repeat(["north", "south"], [150, 50])
    >>> model = MinimaxRegressor().fit(X, y, groups=groups)
    >>> model.groups_.tolist(), model.effective_sample_sizes_.round().tolist()
    (['north', 'south'], [150.0, 50.0])
    >>> bool(np.isclose(model.regrets_.max(), model.objective_))
    True
    """

    _loss_names = ("squared_error",)

    def __init__(
        self,
        criterion: Criterion = "mro",
        *,
        loss: Literal["squared_error"] | Loss = "squared_error",
        alpha: float | Automatic = 0.0,
        scale: ScaleRule | ArrayLike = "bound",
        baseline: Baseline = "debiased",
        normalize: bool = True,
        require_groups: bool = True,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        super().__init__(
            criterion,
            loss,
            alpha,
            scale,
            baseline,
            normalize,
            require_groups,
            fit_intercept,
            tol,
            max_iter,
        )


class MinimaxClassifier(_MinimaxModel, LinearClassifier):
    """Logistic regression that minimises the worst regret or risk over K target distributions.

    Minimises ``max_k (R_k - b_k) / c_k``, where ``R_k = mean_i w_k(z_i) loss_i + alpha/2 |coef|^2``
    and w_k are the importance weights of target k. y has two classes or more.

    Parameters
    ----------
    criterion : {"mro", "smro", "dro"}, default="mro"
        The worst regret (c_k = 1), the worst scaled regret, or the worst risk (b_k = 0, c_k = 1).
    loss : {"log_loss"} or Loss, default="log_loss"
        The loss of one row. An instance must be smooth.
    alpha : float or "auto", default="auto"
        The ridge penalty. "auto" is 1 / n for Kish's effective sample size n, which is
        scikit-learn's ``C=1``, and less if the variances of the columns sum to under 1.
        It is part of every risk, and so of every baseline.
    scale : {"bound", "moment"} or array-like of shape (K,), default="bound"
        c_k for "smro": the largest importance weight B_k, or ``sqrt(mean w_k^2) + B_k / sqrt(n)``
        for Kish's effective sample size n, or positive numbers in the order of `groups_`.
    baseline : {"debiased", "plugin"}, default="debiased"
        b_k: "plugin" is the infimum of R_k, and "debiased" corrects its optimism on a small target.
    normalize : bool, default=True
        Whether to scale each column of `importance_weights` to mean 1.
    require_groups : bool, default=True
        Whether `fit` raises without `groups` or `importance_weights`. If False, the only target is
        then the sample, and the fit is plain ERM.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    tol : float, default=1e-8
        The duality gap at which to stop, relative to the scaled risks ``R_k / c_k``.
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
    alpha_ : float
        The ridge penalty used.
    groups_ : ndarray of shape (K,)
        The sorted group labels, or the names or indices of the columns of weights.
    risks_, baselines_, regrets_ : ndarray of shape (K,)
        R_k, b_k and R_k - b_k.
    adversary_ : ndarray of shape (K,)
        The optimal mixture of targets: the fit minimises ``sum_k adversary_k R_k / c_k``.
    effective_sample_sizes_ : ndarray of shape (K,)
        Kish's ``(sum w)^2 / sum w^2`` for each target's row weights.

    References
    ----------
    .. [1] A. Agarwal and T. Zhang, "Minimax regret optimization for robust machine learning under
       distribution shift", Conference on Learning Theory, 2022.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import MinimaxClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(size=200) > 0
    >>> groups = np.repeat(["north", "south"], [150, 50])
    >>> model = MinimaxClassifier().fit(X, y, groups=groups)
    >>> model.groups_.tolist(), model.effective_sample_sizes_.round().tolist()
    (['north', 'south'], [150.0, 50.0])
    >>> bool(np.isclose(model.regrets_.max(), model.objective_))
    True
    """

    _loss_names = ("log_loss",)

    def __init__(
        self,
        criterion: Criterion = "mro",
        *,
        loss: Literal["log_loss"] | Loss = "log_loss",
        alpha: float | Automatic = "auto",
        scale: ScaleRule | ArrayLike = "bound",
        baseline: Baseline = "debiased",
        normalize: bool = True,
        require_groups: bool = True,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        super().__init__(
            criterion,
            loss,
            alpha,
            scale,
            baseline,
            normalize,
            require_groups,
            fit_intercept,
            tol,
            max_iter,
        )
