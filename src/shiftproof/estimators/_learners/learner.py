"""A scikit-learn estimator as a weighted-ERM oracle."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.metaestimators import available_if

from shiftproof.estimators._learners.class_parameters import ClassEncoding, convert_class_parameters
from shiftproof.estimators._learners.composition import iter_estimators
from shiftproof.estimators._learners.weight_routing import WeightRoute

ResponseMethod = Literal["predict", "predict_proba"]


def clone_learner(estimator: Any, seed: int) -> Any:
    """Return a clone with `seed` for each unset random_state, and that needs no groups."""
    learner = clone(estimator)
    for nested in iter_estimators(learner):
        parameters = nested.get_params(deep=False)
        if parameters.get("random_state", seed) is None:
            nested.set_params(random_state=seed)
        if parameters.get("require_groups"):
            nested.set_params(require_groups=False)
    return learner


def select_rows(X: Any, rows: NDArray) -> Any:
    """Return a copy of these rows of a list, an array, a CSR matrix or a DataFrame."""
    if isinstance(X, list):
        return [X[row] for row in rows]
    # pandas and pyarrow index rows with `take`; polars, NumPy and SciPy with brackets.
    return X.take(rows) if hasattr(X, "iloc") or hasattr(X, "num_rows") else X[rows]


def copy_features(X: Any) -> Any:
    """Return X as an object that an estimator may overwrite, as those with copy=False do."""
    return X.copy() if hasattr(X, "copy") else X


def compute_response(model: Any, X: Any, class_count: int, method: ResponseMethod) -> NDArray:
    """Return a regressor's predictions, or a classifier's probabilities or one-hot predictions."""
    if not class_count:
        return np.ravel(model.predict(X)).astype(float)
    identity = np.eye(class_count)
    if method == "predict":
        return identity[np.ravel(model.predict(X)).astype(int)]
    if not hasattr(model, "predict_proba"):
        raise ValueError(
            f"Only some fits of {type(model).__name__} have predict_proba. Set loss='error_rate'."
        )
    return model.predict_proba(X) @ identity[model.classes_]


@dataclass(frozen=True)
class ClassSubsetModel:
    """A classifier fitted to the codes 0, ..., m - 1 of the class indices in `classes_`."""

    estimator: Any
    classes_: NDArray

    def predict(self, X: Any) -> NDArray:
        """Return indices into the ensemble's classes."""
        return self.classes_[np.ravel(self.estimator.predict(X)).astype(int)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> NDArray:
        """Return a column of probabilities for each of `classes_`."""
        return self.estimator.predict_proba(X)


@dataclass(frozen=True)
class Learner:
    """An estimator with its data. y holds indices into `classes`, or numbers if that is empty."""

    estimator: Any
    route: WeightRoute
    X: Any
    y: NDArray
    sample_weight: NDArray
    classes: NDArray

    def fit(self, rows: NDArray, weights: NDArray) -> Any:
        """Fit a clone to `rows`, with sample weights in proportion to `weights`."""
        rows, weights = rows[weights > 0], weights[weights > 0]
        # The weights keep the rows' total, so that the learner's penalty keeps its strength.
        weights = weights * (self.sample_weight[rows].sum() / weights.sum())
        X, y, model = select_rows(self.X, rows), self.y[rows], clone(self.estimator)
        if not len(self.classes):
            return self.route.fit(model, X, y, weights)
        present, codes = np.unique(y, return_inverse=True)
        if len(present) == 1:
            return DummyClassifier().fit(X, y)
        convert_class_parameters(model, ClassEncoding(self.classes.tolist(), present.tolist()))
        self.route.fit(model, X, codes, weights)
        return model if len(present) == len(self.classes) else ClassSubsetModel(model, present)

    def fit_pooled(self) -> Any:
        """Fit a clone to the whole sample."""
        return self.fit(np.arange(len(self.y)), self.sample_weight)
