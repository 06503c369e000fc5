"""Checks of parameters and data, shared by every estimator."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.multiclass import check_classification_targets

# The solvers multiply and divide squares of the data, which must stay within a float's range.
LARGEST_NORM, LARGEST_RESPONSE_NORM = 1e100, 1e30


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Require one of `options`."""
    if not np.isscalar(value) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def is_automatic(value: Any) -> bool:
    """Return whether a parameter asks for its value to be resolved from the data."""
    return isinstance(value, str) and value == "auto"


def check_number(
    name: str,
    value: Any,
    low: float = 0,
    high: float = math.inf,
    ends: str = "[)",
    *,
    allow_auto: bool = False,
) -> None:
    """Require a value between `low` and `high`, with `ends` written as for an interval.

    scikit-learn's `check_scalar` is not used because it accepts NaN.
    """
    if allow_auto and is_automatic(value):
        return
    if not (
        isinstance(value, Real)
        and (low <= float(value) if ends[0] == "[" else low < float(value))
        and (float(value) <= high if ends[1] == "]" else float(value) < high)
    ):
        interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
        alternative = " or 'auto'" if allow_auto else ""
        raise ValueError(f"{name} must be a number in {interval}{alternative}; got {value!r}.")


def check_count(name: str, value: Any, low: int = 1) -> None:
    """Require an integer of at least `low`."""
    if not isinstance(value, Integral) or int(value) < low:
        raise ValueError(f"{name} must be an integer of at least {low}; got {value!r}.")


def check_magnitude(name: str, values: Any, largest: float = LARGEST_NORM) -> None:
    """Require a vector, or each column, to be zero or have a norm in [1 / largest, largest]."""
    columns = values.reshape(values.shape[0], -1)
    with np.errstate(over="ignore"):
        if sparse.issparse(columns):
            squares = np.bincount(columns.indices, columns.data**2, columns.shape[1])
        else:
            squares = np.einsum("ij,ij->j", columns, columns)
    if not np.isfinite(squares).all():
        assert_all_finite(values, input_name=name)
    extreme = squares < largest**-2
    if extreme.any():
        extreme &= np.ravel((columns != 0).sum(axis=0)) > 0
    extreme |= squares > largest**2
    if extreme.any():
        subject = f"Column {extreme.argmax()} of {name}" if values.ndim == 2 else name
        raise ValueError(
            f"{subject} has a norm outside the range {1 / largest:g} to {largest:g}. Rescale it."
        )


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> NDArray:
    """Return a non-negative weight for each row, scaled to a maximum of one; ones by default."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_array(
        np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be positive.")
    return weights / weights.max()


def find_classes(y: NDArray, sample_weight: NDArray) -> NDArray:
    """Return the sorted labels of the rows of positive weight."""
    classes = np.unique(y if sample_weight.all() else y[sample_weight > 0])
    # Two rows for each class avoid a second pass over y, and a warning about rare labels.
    check_classification_targets(np.repeat(classes, 2))
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two.")
    return classes


def encode_labels(y: NDArray, classes: NDArray, sample_weight: NDArray) -> NDArray:
    """Return each label's index in `classes`. Only a row of weight zero may have another label."""
    codes = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
    unknown = (classes[codes] != y) & (sample_weight > 0)
    if unknown.any():
        raise ValueError(f"y has the label {y[unknown].tolist()[0]!r}, which fit did not see.")
    return codes
