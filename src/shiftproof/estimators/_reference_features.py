"""Numeric features for the default regret scorer's linear reference model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

from shiftproof.estimators._ensemble_base import MinimaxEnsemble
from shiftproof.estimators._learners.learner import copy_features


def make_reference_features(estimator: Any, X: Any) -> Any:
    """Return X after the fewest preprocessing steps of `estimator` that make it finite numbers.

    A later step, such as a feature selector, would let the scored model weaken its own baselines.
    What the steps leave, for a model that handles it natively, is imputed or one-hot encoded.
    """
    steps = _iterate_preprocessing(estimator)
    while not _is_finite(numbers := _convert_to_numbers(X)):
        if (step := next(steps, None)) is None:
            return _encode_columns(X) if numbers is None else _impute_missing(numbers)
        X = step.transform(copy_features(X))
    return numbers


def _iterate_preprocessing(model: Any) -> Iterator[Any]:
    """Yield the fitted transformers that `model` applies to X, in order."""
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            yield from _iterate_transformers(step)
        yield from _iterate_preprocessing(model.steps[-1][1])
    elif isinstance(model, MinimaxEnsemble):
        yield from _iterate_preprocessing(model.estimators_[0])
    elif hasattr(model, "calibrated_classifiers_"):
        yield from _iterate_preprocessing(model.calibrated_classifiers_[0].estimator)
    elif hasattr(model, "best_estimator_"):
        yield from _iterate_preprocessing(model.best_estimator_)
    elif hasattr(model, "regressor_"):
        yield from _iterate_preprocessing(model.regressor_)


def _iterate_transformers(step: Any) -> Iterator[Any]:
    if isinstance(step, Pipeline):
        for _, nested in step.steps:
            yield from _iterate_transformers(nested)
    elif hasattr(step, "transform"):
        yield step


def _convert_to_numbers(X: Any) -> Any:
    """Return X as a float matrix, possibly with NaN, or None if it does not hold numbers."""
    try:
        return check_array(
            X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False, copy=True
        )
    except (TypeError, ValueError):
        return None


def _is_finite(numbers: Any) -> bool:
    if numbers is None:
        return False
    return bool(np.isfinite(numbers.data if sparse.issparse(numbers) else numbers).all())


def _impute_missing(numbers: Any) -> Any:
    return SimpleImputer(add_indicator=True, keep_empty_features=True).fit_transform(numbers)


def _encode_columns(X: Any) -> Any:
    table = np.asarray(X, dtype=object)
    if table.ndim != 2:
        raise ValueError(
            "The default baselines need X to be a table, or the scored model to be a pipeline that "
            "turns it into one. Pass baselines to worst_group_regret_scorer."
        )
    blocks = []
    for column in np.hsplit(table, table.shape[1]):
        if (numbers := _convert_to_numbers(column)) is None:
            blocks.append(OneHotEncoder().fit_transform(column.astype(str)))
        else:
            blocks.append(sparse.csr_array(_impute_missing(numbers)))
    return sparse.hstack(blocks, format="csr")
