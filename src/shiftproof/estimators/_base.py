"""What every linear estimator shares: validating the data, storing a solution, predicting."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from shiftproof.calibration import calibrate_ridge
from shiftproof.estimators import _checks
from shiftproof.estimators._migration import MigratingEstimator
from shiftproof.linalg.design import check_parameter_count
from shiftproof.linalg.matrices import Matrix
from shiftproof.linalg.preconditioning import rotate_to_principal_axes
from shiftproof.losses import LOSSES, MULTINOMIAL_LOSS, Loss
from shiftproof.optimize.result import SolverResult, StoppingCriterion

Solution = TypeVar("Solution", bound=SolverResult)
Automatic = Literal["auto"]
RegressionLoss = Literal["squared_error", "absolute_error"]
ClassificationLoss = Literal["log_loss", "hinge"]


class TrainingData(NamedTuple):
    """Validated data, which may share memory with the caller's arrays and so is never written to.

    X is float64, dense or canonical CSR. y holds numbers, -1 and +1, or the codes of 3+ classes.
    """

    X: Matrix
    y: NDArray
    sample_weight: NDArray


def warn_unconverged(estimator: Any, advice: str = "") -> None:
    """Issue a ConvergenceWarning that gives the estimator's `n_iter_` and `gap_`."""
    warnings.warn(
        f"{type(estimator).__name__} stopped after {estimator.n_iter_} steps, at most "
        f"gap_ = {estimator.gap_:.3g} above the optimum. Raise max_iter or tol.{advice}",
        ConvergenceWarning,
        stacklevel=4,
    )


def resolve_alpha(alpha: float | Automatic, data: TrainingData) -> float:
    """Return the ridge penalty as a number."""
    if _checks.is_automatic(alpha):
        return calibrate_ridge(data.X, data.sample_weight)
    return float(alpha)


def _make_canonical(X: Matrix) -> Matrix:
    """Copy a sparse matrix with unsorted or duplicate entries, which SciPy would sort in place."""
    if sparse.issparse(X) and not getattr(X, "has_canonical_format", True):
        X = X.tocsr(copy=True)
        X.sum_duplicates()
    return X


class LinearModel(MigratingEstimator):
    """A model with the scores X coef_ + intercept_.

    A subclass's `fit` calls `_validate_training_data`, and then `_run_solver`.
    """

    _loss_names: ClassVar[tuple[str, ...]]
    loss: str | Loss
    fit_intercept: bool
    tol: float
    max_iter: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate_training_data(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, reset: bool = True
    ) -> TrainingData:
        """Check the shared parameters and the data. After the fit, pass `reset=False`."""
        if not reset:
            check_is_fitted(self, "coef_")
        self._check_loss()
        _checks.check_option("fit_intercept", self.fit_intercept, (True, False))
        _checks.check_number("tol", self.tol)
        _checks.check_count("max_iter", self.max_iter)
        X, labels = validate_data(
            self,
            _make_canonical(X),
            y,
            reset=reset,
            accept_sparse="csr",
            dtype=np.float64,
            ensure_all_finite=False,
        )
        check_parameter_count(X.shape[1] + self.fit_intercept)
        X = _make_canonical(X)
        _checks.check_magnitude("X", X)
        weights = _checks.check_sample_weight(sample_weight, len(labels))
        return TrainingData(X, self._encode_response(labels, weights, reset), weights)

    def _encode_response(self, y: NDArray, sample_weight: NDArray, reset: bool) -> NDArray:
        numbers = np.asarray(y, dtype=np.float64)
        _checks.check_magnitude("y", numbers, _checks.LARGEST_RESPONSE_NORM)
        return numbers

    def _check_loss(self) -> Loss:
        """Validate `loss`, a name or an instance, and return the instance."""
        if not isinstance(self.loss, Loss):
            _checks.check_option("loss", self.loss, self._loss_names)
            return LOSSES[self.loss]
        if is_classifier(self):
            self.loss.require_property("is_margin_based", purpose=type(self).__name__)
        elif self.loss.is_classification:
            raise ValueError(
                f"{type(self).__name__} requires a regression loss; got {self.loss!r}."
            )
        return self.loss

    def _has_logistic_loss(self) -> bool:
        """Return whether the scores are log-odds. `loss` may not have been validated yet."""
        return self.loss.is_logistic if isinstance(self.loss, Loss) else self.loss == "log_loss"

    def _get_loss(self) -> Loss:
        return MULTINOMIAL_LOSS if len(getattr(self, "classes_", ())) > 2 else self._check_loss()

    def _run_solver(
        self,
        solver: Callable[..., Solution],
        data: TrainingData,
        is_rotation_invariant: bool = True,
    ) -> Solution:
        """Store and return `solver(*data)`, whose coef is (n_features,) or (n_features, n_classes).

        Detecting nearly collinear columns costs a pass over X, so it is done only after a fit that
        did not converge. If a rotation of X leaves the objective unchanged, the fit is then
        repeated on the principal axes.
        """
        stopping = StoppingCriterion(self.tol, self.max_iter)
        options = {"fit_intercept": self.fit_intercept, "stopping": stopping}
        solution = solver(*data, **options)
        model, advice = solution.point, ""
        if not solution.converged and (
            rotated := rotate_to_principal_axes(data.X, data.sample_weight, self.fit_intercept)
        ):
            if is_rotation_invariant:
                solution = solver(*data._replace(X=rotated.X), **options)
                model = rotated.compute_coefficients(*solution.point)
            else:
                advice = " Some columns are nearly collinear, which norm=2 handles best."
        self.coef_, self.intercept_ = self._reshape_coefficients(*model)
        self.objective_, self.gap_ = float(solution.objective), float(solution.gap)
        self.n_iter_ = max(int(solution.n_iter), 1)
        if not solution.converged:
            warn_unconverged(self, advice)
        return solution

    def _reshape_coefficients(self, coef: NDArray, intercept: Any) -> tuple[NDArray, Any]:
        return np.ravel(coef), float(intercept)

    def _compute_scores(self, X: Matrix) -> NDArray:
        """Return one score a row for a validated X, or one for each class if there are over two."""
        scores = X @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def _predict_scores(self, X: Matrix) -> NDArray:
        check_is_fitted(self, "coef_")
        X = validate_data(
            self, _make_canonical(X), reset=False, accept_sparse="csr", dtype=np.float64
        )
        return self._compute_scores(X)


class LinearRegressor(RegressorMixin, LinearModel):
    """A linear model whose score is its prediction."""

    def predict(self, X: Matrix) -> NDArray:
        """Predict the response.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            ``X @ coef_ + intercept_``.
        """
        return self._predict_scores(X)


class LinearClassifier(ClassifierMixin, LinearModel):
    """A linear model that predicts the class with the highest score."""

    _supports_multiclass: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._supports_multiclass and self._has_logistic_loss()
        return tags

    def _encode_response(self, y: NDArray, sample_weight: NDArray, reset: bool) -> NDArray:
        if reset:
            self.classes_ = _checks.find_classes(y, sample_weight)
        codes = _checks.encode_labels(y, self.classes_, sample_weight)
        if len(self.classes_) == 2:
            return 2.0 * codes - 1
        if not self.__sklearn_tags__().classifier_tags.multi_class:
            raise ValueError(
                f"Only binary classification is supported by {type(self).__name__} with "
                f"loss={self.loss!r}; y has {len(self.classes_)} classes."
            )
        check_parameter_count((self.n_features_in_ + self.fit_intercept) * len(self.classes_))
        return codes

    def _reshape_coefficients(self, coef: NDArray, intercept: Any) -> tuple[NDArray, Any]:
        by_class = np.atleast_2d(coef.T)
        return by_class, np.zeros(len(by_class)) + intercept

    def decision_function(self, X: Matrix) -> NDArray:
        """Compute the scores ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the score of ``classes_[1]``; otherwise a score for each class.
        """
        return self._predict_scores(X)

    def predict(self, X: Matrix) -> NDArray:
        """Predict the class with the highest score.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @available_if(lambda self: self._has_logistic_loss())
    def predict_proba(self, X: Matrix) -> NDArray:
        """Predict the probability of each class. Available with ``loss="log_loss"``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The softmax of the scores, in the order of `classes_`.
        """
        scores = self.decision_function(X)
        return expit(np.outer(scores, [-1, 1])) if scores.ndim == 1 else softmax(scores, axis=1)
