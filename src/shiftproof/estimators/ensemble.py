"""Minimax risk or regret over mixtures of any learner that takes sample weights."""

from typing import Any

from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.utils.metaestimators import available_if

from shiftproof.estimators._ensemble_base import MinimaxEnsemble, Solver
from shiftproof.estimators._learners.game_loss import ClassificationLossName, RegressionLossName
from shiftproof.estimators._learners.regression_losses import RowLoss
from shiftproof.estimators.minimax import (
    Baseline,
    Criterion,
    MinimaxClassifier,
    MinimaxRegressor,
    ScaleRule,
)


class MinimaxEnsembleRegressor(RegressorMixin, MinimaxEnsemble):
    """A mixture of any regressor's fits that minimises the worst regret or risk over K targets.

    Minimises ``max_k (sum_t p_t R_k(f_t) - b_k) / c_k`` over probabilities p on weighted fits f_t,
    as a zero-sum game against a weighted-ERM oracle. The prediction is ``sum_t p_t f_t``, whose
    risks are no larger if the loss is convex in the prediction.

    Parameters
    ----------
    estimator : regressor, default=None
        The learner; least squares by default.
        Its `fit` must accept `sample_weight`. In a pipeline, search or other meta-estimator every
        predictor gets the weights, with metadata routing on or off. An encoder needs
        `handle_unknown` set, since a fold or a target can lack a category.
    loss : {"squared_error", "absolute_error", "poisson", "gamma", "quantile", "huber"} or \
callable, default=None
        The loss in R_k. A callable maps ``(y, prediction)`` to an array of row losses. None follows
        the loss that `estimator` declares, and is squared error if it declares none. "quantile" and
        "huber" take their parameter from `estimator`. "poisson" and "gamma" are half the deviance.
    solver : {"corrective", "exponentiated_gradient"}, default="corrective"
        Column generation, with a linear programme over the fits so far, or equation 11 of [1]_.
    criterion : {"mro", "smro", "dro"}, default="mro"
        The worst regret (c_k = 1), the worst scaled regret, or the worst risk (b_k = 0, c_k = 1).
    scale : {"bound", "moment"} or array-like of shape (K,), default="bound"
        c_k for "smro", as in `MinimaxRegressor`.
    baseline : {"debiased", "plugin"}, default="debiased"
        "debiased" solves the game on held-out risks, and refits the chosen members on all rows.
        "plugin" solves it on training risks.
    require_groups : bool, default=True
        Whether `fit` raises without `groups` or `importance_weights`. If False, the only target is
        then the sample, and the fit is the estimator's own.
    cv : int, splitter or list of splits, default=3
        The folds for held-out risks. An integer stratifies by group and class. A splitter is not
        given `groups`.
    tol : float, default=1e-3
        The duality gap at which to stop, relative to the scaled risks ``R_k / c_k``.
    max_iter : int, default=100
        The largest number of mixtures of targets to try. Each costs one fit a fold.
    n_jobs : int, default=None
        The number of processes for the baselines and the folds.
    random_state : int, RandomState or None, default=0
        Seeds the folds, and the estimator wherever its own `random_state` is None.
    verbose : int, default=0
        If positive, progress is printed to standard error.

    Attributes
    ----------
    estimators_ : list of regressors
        The members f_t.
    weights_ : ndarray of shape (n_members,)
        The members' probabilities p.
    loss_ : str
        The name of the game's loss, or "callable".
    objective_ : float
        The objective at `weights_`.
    gap_ : float
        The duality gap. It is a certificate if ``baseline="plugin"`` and the estimator minimises
        the weighted loss exactly, without a penalty, as the default does for squared error.
        Otherwise it is measured against the fits that the estimator returned.
    n_iter_ : int
        The number of solver iterations.
    groups_ : ndarray of shape (K,)
        The sorted group labels, or the names or indices of the columns of weights.
    risks_, baselines_, regrets_ : ndarray of shape (K,)
        The mixture's ``sum_t p_t R_k(f_t)``, b_k, and their difference.
    adversary_ : ndarray of shape (K,)
        The mixture of targets that gives the lower bound in `gap_`.
    effective_sample_sizes_ : ndarray of shape (K,)
        Kish's ``(sum w)^2 / sum w^2`` for each target's row weights.

    References
    ----------
    .. [1] A. Agarwal and T. Zhang, "Minimax regret optimization for robust machine learning under
       distribution shift", Conference on Learning Theory, 2022.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import QuantileRegressor
    >>> from shiftproof import MinimaxEnsembleRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> groups = np.repeat(["north", "south"], [150, 50])
    >>> y = X @ [2, -1] + rng.normal(size=200) * np.where(groups == "south", 3, 1)
    >>> learner = QuantileRegressor(quantile=0.9, alpha=0)
    >>> model = MinimaxEnsembleRegressor(learner, tol=0.05).fit(X, y, groups=groups)
    >>> model.loss_, model.groups_.tolist(), model.predict(X).shape
    ('quantile', ['north', 'south'], (200,))
    """

    # With one target this is least squares which, unlike scikit-learn's, ignores columns' units.
    _default_estimator = MinimaxRegressor("dro", require_groups=False)

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: RegressionLossName | RowLoss | None = None,
        solver: Solver = "corrective",
        criterion: Criterion = "mro",
        scale: ScaleRule | ArrayLike = "bound",
        baseline: Baseline = "debiased",
        require_groups: bool = True,
        cv: Any = 3,
        tol: float = 1e-3,
        max_iter: int = 100,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            loss,
            solver,
            criterion,
            scale,
            baseline,
            require_groups,
            cv,
            tol,
            max_iter,
            n_jobs,
            random_state,
            verbose,
        )

    def predict(self, X: Any) -> NDArray:
        """Predict the response.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of length n_samples
            The features, in the form given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The average of the members' predictions under `weights_`.
        """
        return self._compute_mean_response(X)


class MinimaxEnsembleClassifier(ClassifierMixin, MinimaxEnsemble):
    """A mixture of any classifier's fits that minimises the worst regret or risk over K targets.

    Minimises ``max_k (sum_t p_t R_k(f_t) - b_k) / c_k`` over probabilities p on weighted fits f_t,
    as a zero-sum game against a weighted-ERM oracle.

    Parameters
    ----------
    estimator : classifier, default=None
        The learner; by default logistic regression with the ridge ``alpha="auto"`` of
        `MinimaxClassifier`. Parameters such as `class_weight` refer to the labels of y.
        Its `fit` must accept `sample_weight`. In a pipeline, search or other meta-estimator every
        predictor gets the weights, with metadata routing on or off. An encoder needs
        `handle_unknown` set, since a fold or a target can lack a category.
    loss : {"log_loss", "error_rate"} or callable, default=None
        The loss in R_k. None is log loss if the fitted estimator has `predict_proba`, and otherwise
        the error rate. A callable maps ``(y, prediction)`` to an array of row losses, where y holds
        labels, and the prediction is a matrix of probabilities in the order of `classes_` or, for
        an estimator without them, labels.
    solver : {"corrective", "exponentiated_gradient"}, default="corrective"
        Column generation, with a linear programme over the fits so far, or equation 11 of [1]_.
    criterion : {"mro", "smro", "dro"}, default="mro"
        The worst regret (c_k = 1), the worst scaled regret, or the worst risk (b_k = 0, c_k = 1).
    scale : {"bound", "moment"} or array-like of shape (K,), default="bound"
        c_k for "smro", as in `MinimaxClassifier`.
    baseline : {"debiased", "plugin"}, default="debiased"
        "debiased" solves the game on held-out risks, and refits the chosen members on all rows.
        "plugin" solves it on training risks.
    require_groups : bool, default=True
        Whether `fit` raises without `groups` or `importance_weights`. If False, the only target is
        then the sample, and the fit is the estimator's own.
    cv : int, splitter or list of splits, default=3
        The folds for held-out risks. An integer stratifies by group and class. A splitter is not
        given `groups`.
    tol : float, default=1e-3
        The duality gap at which to stop, relative to the scaled risks ``R_k / c_k``.
    max_iter : int, default=100
        The largest number of mixtures of targets to try. Each costs one fit a fold.
    n_jobs : int, default=None
        The number of processes for the baselines and the folds.
    random_state : int, RandomState or None, default=0
        Seeds the folds, and the estimator wherever its own `random_state` is None.
    verbose : int, default=0
        If positive, progress is printed to standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    estimators_ : list of classifiers
        The members f_t. They predict indices into `classes_`.
    weights_ : ndarray of shape (n_members,)
        The members' probabilities p.
    loss_ : str
        The name of the game's loss, or "callable".
    objective_ : float
        The objective at `weights_`.
    gap_ : float
        The duality gap. It is a certificate if ``baseline="plugin"`` and the estimator minimises
        the weighted loss exactly, without a penalty, as ``MinimaxClassifier(alpha=0)`` does.
        Otherwise, as with the default estimator, it is measured against the fits returned.
    n_iter_ : int
        The number of solver iterations.
    groups_ : ndarray of shape (K,)
        The sorted group labels, or the names or indices of the columns of weights.
    risks_, baselines_, regrets_ : ndarray of shape (K,)
        The mixture's ``sum_t p_t R_k(f_t)``, b_k, and their difference.
    adversary_ : ndarray of shape (K,)
        The mixture of targets that gives the lower bound in `gap_`.
    effective_sample_sizes_ : ndarray of shape (K,)
        Kish's ``(sum w)^2 / sum w^2`` for each target's row weights.

    References
    ----------
    .. [1] A. Agarwal and T. Zhang, "Minimax regret optimization for robust machine learning under
       distribution shift", Conference on Learning Theory, 2022.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import MinimaxEnsembleClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = np.where(X @ [2, -1] + rng.normal(size=200) > 0, "yes", "no")
    >>> groups = np.repeat(["north", "south"], [150, 50])
    >>> model = MinimaxEnsembleClassifier(tol=0.01).fit(X, y, groups=groups)
    >>> model.loss_, model.predict([[3, 0], [-3, 0]]).tolist()
    ('log_loss', ['yes', 'no'])
    """

    _default_estimator = MinimaxClassifier("dro", require_groups=False)

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: ClassificationLossName | RowLoss | None = None,
        solver: Solver = "corrective",
        criterion: Criterion = "mro",
        scale: ScaleRule | ArrayLike = "bound",
        baseline: Baseline = "debiased",
        require_groups: bool = True,
        cv: Any = 3,
        tol: float = 1e-3,
        max_iter: int = 100,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            loss,
            solver,
            criterion,
            scale,
            baseline,
            require_groups,
            cv,
            tol,
            max_iter,
            n_jobs,
            random_state,
            verbose,
        )

    def _convert_version_1(self, state: dict[str, Any]) -> dict[str, Any]:
        state = super()._convert_version_1(state)
        if state["estimator"] is None:
            # The default learner of version 1 had no ridge.
            state["estimator"] = clone(self._default_estimator).set_params(alpha=0.0)
        if all(hasattr(model, "predict_proba") for model in state.get("estimators_", ())):
            state["_response_method"] = "predict_proba"
        return state

    def _has_probabilities(self) -> bool:
        if hasattr(self, "weights_"):
            return self._response_method == "predict_proba"
        return self.loss != "error_rate" and hasattr(self._get_estimator(), "predict_proba")

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> NDArray:
        """Predict the probability of each class. Available if the game's loss uses probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of length n_samples
            The features, in the form given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The average of the members' probabilities under `weights_`, in the order of `classes_`.
        """
        return self._compute_mean_response(X)

    def predict(self, X: Any) -> NDArray:
        """Predict the class with the highest average probability, or the largest weighted vote.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of length n_samples
            The features, in the form given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        indices = self._compute_mean_response(X).argmax(axis=1)
        return self.classes_[indices]
