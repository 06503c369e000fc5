"""Encode parsed columns as a design matrix, with transformers fitted on training rows only."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from shiftproof.comparison.identifiers import MAX_LEVELS

# The maximum of scikit-learn's histogram gradient boosting.
BIN_COUNT = 255
MAX_COEFFICIENTS = 2_000
MAX_MATRIX_CELLS = 100_000_000


def make_encoder(features: pd.DataFrame) -> ColumnTransformer:
    """Standardise numbers after median imputation with indicators; one-hot encode categories."""
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(),
    )
    levels = OneHotEncoder(
        max_categories=MAX_LEVELS, handle_unknown="infrequent_if_exist", sparse_output=False
    )
    is_number = (features.dtypes == np.float64).to_numpy()
    return ColumnTransformer([("numbers", numbers, is_number), ("levels", levels, ~is_number)])


def compute_quantile_bins(X: NDArray, train_rows: NDArray) -> NDArray:
    """Replace each value by its bin among the training rows' quantiles.

    Histogram gradient boosting bins its input too, but much more slowly with sample weights.
    """
    levels = np.linspace(0, 1, BIN_COUNT, endpoint=False)[1:]
    edges = np.quantile(X[train_rows], levels, axis=0, method="lower")
    return np.column_stack([np.searchsorted(*pair) for pair in zip(edges.T, X.T, strict=True)])


def check_encoded_size(features: pd.DataFrame, class_count: int) -> None:
    """Raise `ValueError` if the design matrix or the Hessian would exceed its size limit."""
    is_number = features.dtypes == np.float64
    levels = features.loc[:, ~is_number].nunique(dropna=False).clip(upper=MAX_LEVELS)
    column_count = int(
        is_number.sum() + features.loc[:, is_number].isna().any().sum() + levels.sum()
    )
    coefficient_count = column_count * (class_count if class_count > 2 else 1)
    if coefficient_count > MAX_COEFFICIENTS or column_count * len(features) > MAX_MATRIX_CELLS:
        raise ValueError(
            f"the encoded table has {len(features):,} rows, {column_count:,} columns and "
            f"{coefficient_count:,} coefficients; the limits are {MAX_MATRIX_CELLS:,} cells and "
            f"{MAX_COEFFICIENTS:,} coefficients: use a sample, or --drop some columns"
        )
