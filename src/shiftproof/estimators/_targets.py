"""From `groups` or `importance_weights` to checked targets, and from `scale` to their scales."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from shiftproof.estimators import _checks
from shiftproof.exceptions import EffectiveSampleSizeWarning
from shiftproof.minimax.targets import ColumnTargets, GroupTargets, Targets

# The usual rule of thumb for the sample size that a regression needs.
ROWS_PER_COEFFICIENT = 10
# Weights count as degenerate once the effective size is under this fraction of a target's rows.
DEGENERATE_FRACTION = 0.1
MAX_NAMED_TARGETS = 5


def check_targets_given(estimator: Any, groups: object, importance_weights: object) -> None:
    """Refuse a fit without targets, which would be plain ERM, unless `require_groups` is False."""
    _checks.check_option("require_groups", estimator.require_groups, (True, False))
    if estimator.require_groups and groups is None and importance_weights is None:
        name = type(estimator).__name__
        raise ValueError(
            f"{name}.fit received neither groups nor importance_weights. A search or "
            "cross_validate passes them on only with metadata routing: call "
            "sklearn.set_config(enable_metadata_routing=True). Without routing, pass them to a "
            f"pipeline as step__groups=, for example {name.lower()}__groups=groups. To fit a "
            "single target, which is plain ERM, set require_groups=False."
        )


def warn_if_targets_small(targets: Targets, n_coefficients: int) -> None:
    """Name the targets whose effective sample size is too small for a model of this size.

    A target needs one effective row for each coefficient. Under degenerate weights it needs
    `ROWS_PER_COEFFICIENT`, because the sample then misses the region that carries most of the
    target's mass, and Kish's estimate is itself too high.
    """
    sizes = targets.effective_sizes
    if sizes.min() >= ROWS_PER_COEFFICIENT * n_coefficients:
        return
    # With unit weights on its rows, a target's mass is its row count.
    row_counts = replace(targets, weights=np.sign(targets.weights)).masses
    is_degenerate = sizes < DEGENERATE_FRACTION * row_counts
    required = n_coefficients * np.where(is_degenerate, ROWS_PER_COEFFICIENT, 1)
    # Rounding can leave the effective size of n equal weights just under n.
    small = np.flatnonzero(sizes.round(6) < required)
    if not len(small):
        return
    labels = list_labels(targets.labels)
    named = small[np.argsort(sizes[small], kind="stable")][:MAX_NAMED_TARGETS]
    listing = ", ".join(f"target {labels[index]!r} ({sizes[index]:.1f})" for index in named)
    if len(small) > len(named):
        listing += f" and {len(small) - len(named)} more"
    warnings.warn(
        f"The effective sample size is too small for a model with {n_coefficients} coefficients "
        f"in {listing}, so risks_ and regrets_ there may be far below their population values. "
        "Merge small groups, clip the weights or use fewer columns; see effective_sample_sizes_.",
        EffectiveSampleSizeWarning,
        stacklevel=3,
    )


def read_targets(
    groups: ArrayLike | None,
    importance_weights: ArrayLike | None,
    sample_weight: NDArray,
    normalize: bool = True,
) -> Targets:
    """Return one target for each group or column of weights; with neither, the sample itself."""
    _checks.check_option("normalize", normalize, (True, False))
    if groups is not None and importance_weights is not None:
        raise ValueError("Pass groups or importance_weights, not both.")
    if importance_weights is not None:
        return _read_columns(importance_weights, sample_weight, normalize)
    n_rows = len(sample_weight)
    labels, codes = _encode_groups(np.zeros(n_rows, int) if groups is None else groups, n_rows)
    masses = np.bincount(codes, sample_weight)
    _check_masses(masses, labels)
    return GroupTargets(labels, sample_weight, sample_weight / masses[codes], codes)


def read_scales(criterion: str, scale: str | ArrayLike, targets: Targets) -> NDArray | None:
    """Return c_k, from a named rule or as given, in label order. Only "smro" uses it."""
    if isinstance(scale, str):
        _checks.check_option("scale", scale, ("bound", "moment"))
        return targets.compute_scales(scale) if criterion == "smro" else None
    scales = np.asarray(scale, dtype=np.float64)
    if scales.shape != (len(targets),) or not (np.isfinite(scales) & (scales > 0)).all():
        raise ValueError(
            f"scale must be 'bound', 'moment' or {len(targets)} positive, finite numbers, one for "
            f"each target; got {scale!r}."
        )
    return scales


def _read_columns(importance_weights: Any, sample_weight: NDArray, normalize: bool) -> Targets:
    matrix = check_array(
        importance_weights,
        dtype=np.float64,
        ensure_2d=False,
        ensure_non_negative=True,
        input_name="importance_weights",
    )
    if matrix.ndim != 2 or len(matrix) != len(sample_weight):
        raise ValueError(
            f"importance_weights has shape {matrix.shape}; expected ({len(sample_weight)}, K), "
            "with a column for each target."
        )
    labels = np.array(getattr(importance_weights, "columns", range(matrix.shape[1])))
    weights = np.multiply(matrix, (sample_weight / sample_weight.sum())[:, None], order="F")
    masses = weights.sum(axis=0)
    _check_masses(masses, labels)
    if normalize:
        weights /= masses
    return ColumnTargets(labels, sample_weight, weights)


def _encode_groups(groups: ArrayLike, n_rows: int) -> tuple[NDArray, NDArray[np.intp]]:
    """Return the sorted labels, and each row's index among them."""
    if hasattr(groups, "columns"):
        return _encode_group_columns(groups, n_rows)
    values = np.asarray(groups)
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups has shape {values.shape}; expected ({n_rows},), one label a row. Pass "
            "several columns of labels as a DataFrame."
        )
    if values.dtype.kind == "i" and values.min() >= 0 and values.max() < n_rows:
        # Counting is ten times faster than sorting, which would rival a least-squares fit.
        present = np.bincount(values) > 0
        return np.flatnonzero(present), (np.cumsum(present) - 1)[values]
    if values.dtype.kind not in "OUST":
        labels, codes = np.unique(values, return_inverse=True)
        _check_no_missing_label(labels.tolist())
        return labels, codes
    # Read again as objects, since NumPy turns a NaN in a list of strings into "nan".
    items = np.asarray(groups, dtype=object).tolist()
    distinct = list(set(items))
    _check_no_missing_label(distinct)
    distinct.sort(key=lambda label: (isinstance(label, str), label))
    indices = {label: code for code, label in enumerate(distinct)}
    return np.fromiter(distinct, object), np.fromiter(map(indices.get, items), np.intp, n_rows)


def _encode_group_columns(frame: Any, n_rows: int) -> tuple[NDArray, NDArray[np.intp]]:
    """Encode a DataFrame. With several columns, a label is the tuple of a row's values."""
    if hasattr(frame, "iloc"):
        columns = [frame.iloc[:, index] for index in range(frame.shape[1])]
    else:
        columns = [frame[name] for name in getattr(frame, "column_names", frame.columns)]
    if not columns:
        raise ValueError("groups is a DataFrame without columns; expected at least one.")
    encoded = [_encode_groups(column, n_rows) for column in columns]
    if len(encoded) == 1:
        return encoded[0]
    column_codes = np.column_stack([codes for _, codes in encoded])
    combinations, codes = np.unique(column_codes, axis=0, return_inverse=True)
    values = [
        list_labels(labels[indices])
        for (labels, _), indices in zip(encoded, combinations.T, strict=True)
    ]
    return np.fromiter(zip(*values, strict=True), object), codes.ravel()


def list_labels(labels: NDArray) -> list[Any]:
    """Return labels as Python objects, except times, which `tolist` can turn into integers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _check_no_missing_label(labels: list[Any]) -> None:
    for label in labels:
        # NaN differs from itself, and comparing pandas' NA gives NA.
        is_equal = label == label
        if label is None or not (isinstance(is_equal, bool | np.bool_) and is_equal):
            raise ValueError(f"groups has the missing label {label!r}; every row needs a group.")


def _check_masses(masses: NDArray, labels: NDArray) -> None:
    if not masses.all():
        label = list_labels(labels[masses == 0])[0]
        raise ValueError(f"The target {label!r} has no mass: all its rows have weight zero.")
