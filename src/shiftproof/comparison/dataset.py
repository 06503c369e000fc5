"""Convert a table to features, a target and groups, with notes on each inference."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftproof.comparison.columns import ColumnParser, ParsedColumn, ParseOptions
from shiftproof.comparison.identifiers import MAX_LEVELS, is_identifier
from shiftproof.comparison.table import Table

MIN_ROWS = 8
MAX_GROUPS = 1_000
MAX_CLASSES = 20
# An integer target with at most this many distinct values is read as class codes.
MAX_CODED_CLASSES = 5
MIN_NAME_SIMILARITY = 0.65
# Digit runs are zero-padded to the length of the largest 64-bit integer for sorting.
SORT_KEY_DIGITS = 20

Task = Literal["regression", "classification"]


@dataclass(frozen=True)
class ColumnRoles:
    """The role of each column. Groups are the combinations of the `group` columns."""

    target: str
    group: Sequence[str]
    task: Task | None = None
    log_target: bool = False
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()


@dataclass(frozen=True)
class Dataset:
    """Features (floats or categoricals), with groups and classes encoded as integers from 0."""

    features: pd.DataFrame
    target: NDArray
    groups: NDArray[np.intp]
    group_names: tuple[str, ...]
    class_names: tuple[str, ...]
    notes: tuple[str, ...]


def prepare_dataset(table: Table, roles: ColumnRoles, options: ParseOptions) -> Dataset:
    """Parse the columns and drop unusable rows. Imputation and scaling are fitted per split."""
    target_name = _find_column(roles.target, table, "--target")
    group_names = list(dict.fromkeys(_find_column(name, table, "--group") for name in roles.group))
    if target_name in group_names:
        raise ValueError(f"{target_name!r} cannot be both the target and the group")
    dropped = {_find_column(name, table, "--drop") for name in roles.drop}
    categorical = {_find_column(name, table, "--categorical") for name in roles.categorical}
    numeric = {_find_column(name, table, "--numeric") for name in roles.numeric}
    if conflicts := categorical & numeric:
        raise ValueError(f"{min(conflicts)!r} cannot be both --categorical and --numeric")

    parser = ColumnParser(table, options)
    task = "classification" if target_name in categorical else roles.task
    target = _parse_target(parser, target_name, task, roles.log_target)
    first, *others = (
        parser.parse_labels(name, is_group=True).astype("string") for name in group_names
    )
    groups = first.str.cat(others, sep=" / ") if others else first
    rows = _select_usable_rows(target, groups, parser.notes)
    names = [name for name in table.cells if name not in {target_name, *group_names, *dropped}]
    features = _parse_features(parser, names, rows, categorical, numeric)

    group_codes, group_labels = _encode_labels(groups[rows])
    is_regression = pd.api.types.is_float_dtype(target)
    values, classes = (
        (target[rows].to_numpy(), ()) if is_regression else _encode_labels(target[rows])
    )
    sizes = np.bincount(group_codes)
    parser.notes.append(
        f"Using {len(rows):,} rows in {len(sizes)} groups of {sizes.min():,} to {sizes.max():,} "
        "rows. The group is not a feature."
    )
    notes = (*table.notes, *parser.notes)
    return Dataset(features, values, group_codes, group_labels, classes, notes)


def _normalise_name(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def _find_column(name: str, table: Table, option: str) -> str:
    """Return the column that matches `name`, ignoring case, or raise with the closest matches."""
    columns, key = list(table.cells.columns), _normalise_name(name)
    matches = [name] if name in columns else [c for c in columns if _normalise_name(c) == key]
    if len(matches) == 1:
        return matches[0]
    columns_by_key = {_normalise_name(column): column for column in columns}
    similar = difflib.get_close_matches(key, columns_by_key, cutoff=MIN_NAME_SIMILARITY)
    containing = [other for other in columns_by_key if key in other]
    suggestions = [columns_by_key[other] for other in dict.fromkeys(similar + containing)]
    if suggestions:
        hint = f"did you mean {_format_names(suggestions, ' or ')}?"
    else:
        hint = f"the columns are {_format_names(columns)} (if that is wrong, see --header-row)"
    location = f" in worksheet {table.sheet_name!r} (--sheet overrides)" if table.sheet_name else ""
    raise ValueError(f"{option}: no column is named {name!r}{location}; {hint}")


def _format_names(names: Sequence[str], separator: str = ", ", max_count: int = 40) -> str:
    rest = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return separator.join(repr(name) for name in names[:max_count]) + rest


def _parse_target(
    parser: ColumnParser, name: str, task: Task | None, log_target: bool
) -> pd.Series:
    """Return floats for regression and labels for classification."""
    if log_target and task == "classification":
        raise ValueError("--log-target is for regression, not classification")
    is_regression = task == "regression" or log_target
    column = (
        None if task == "classification" else parser.parse_quantities(name, required=is_regression)
    )
    if column is not None:
        values = column.values
        distinct = values.dropna().unique()
        are_codes = len(distinct) <= MAX_CODED_CLASSES and (distinct % 1 == 0).all()
        if is_regression or not are_codes:
            if log_target and (values <= 0).any():
                row = (values <= 0).idxmax()
                raise ValueError(f"--log-target: {name!r} is {values[row]:g} in row {row}")
            parser.notes.append(
                f"Task: regression of {'log ' * log_target}{name!r} ({len(distinct):,} distinct "
                "values), scored by squared error (--task overrides)."
            )
            return np.log(values) if log_target else values
    labels = parser.parse_labels(name)
    if column is not None:
        # Among numeric codes, a marker such as "." is a missing value and not a class.
        labels = labels.where(column.values.notna())
    classes = sorted(labels.dropna().unique())
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"the target {name!r} has {len(classes):,} classes, such as {classes[0]!r}; "
            f"the limit is {MAX_CLASSES}"
        )
    parser.notes.append(
        f"Task: classification of {name!r} into {_format_names(classes)}, scored by log loss "
        "(--task overrides)."
    )
    return labels.astype(object)


def _select_usable_rows(target: pd.Series, groups: pd.Series, notes: list[str]) -> pd.Index:
    """Return the rows that have a target and a group, each with at least `MIN_ROWS` rows."""
    kept = pd.DataFrame({"target": target, "group": groups})
    for role in ("target", "group"):
        missing_rows = kept.index[kept[role].isna()]
        if len(missing_rows) == len(kept):
            raise ValueError(f"no row has a {role}")
        if len(missing_rows):
            notes.append(
                f"Dropped rows with no {role}: {len(missing_rows):,}, from row {missing_rows[0]}."
            )
            kept = kept.drop(missing_rows)
    group_count = kept["group"].nunique()
    plurals = {"group": "groups"}
    if not pd.api.types.is_float_dtype(target):
        plurals["target"] = "classes"
    initial_count, previous_count = len(kept), None
    # Dropping a rare class can leave a group too small, and vice versa.
    while len(kept) != previous_count:
        previous_count = len(kept)
        for role, plural in plurals.items():
            is_rare = kept.groupby(role)[role].transform("size") < MIN_ROWS
            if is_rare.any():
                names = _format_names(sorted(kept.loc[is_rare, role].unique()), max_count=5)
                notes.append(
                    f"Dropped rows in {plural} of under {MIN_ROWS} rows: {is_rare.sum():,} "
                    f"({names})."
                )
                kept = kept[~is_rare]
    if 2 * len(kept) < initial_count or not 2 <= kept["group"].nunique() <= MAX_GROUPS:
        raise ValueError(
            f"--group splits {initial_count:,} rows into {group_count:,} groups; a comparison "
            f"needs 2 to {MAX_GROUPS:,}, with most rows in groups and classes of at least "
            f"{MIN_ROWS} rows"
        )
    if kept["target"].nunique() < 2:
        raise ValueError(f"the target has only one value (a class needs {MIN_ROWS} rows to count)")
    return kept.index


def _parse_features(
    parser: ColumnParser, names: list[str], rows: pd.Index, categorical: set[str], numeric: set[str]
) -> pd.DataFrame:
    features = {}
    names_by_kind = defaultdict(list)
    # Sorted by name, so that results do not depend on the file's column order.
    for name in sorted(names, key=_normalise_name):
        column = (
            None if name in categorical else parser.parse_quantities(name, required=name in numeric)
        )
        column = column or ParsedColumn("categories", parser.parse_labels(name).astype("category"))
        values = column.values[rows]
        column = column._replace(values=values)
        kind: str = column.kind
        if values.nunique(dropna=False) < 2:
            kind = "left out as constant"
        elif name not in categorical | numeric and is_identifier(name, column, parser.table):
            kind = "left out as identifiers"
        else:
            features[name] = values
        details = [f"{values.nunique():,} levels"] if kind == "categories" else []
        if kind == "categories" and values.nunique() > MAX_LEVELS:
            details.append(f"the rarest pooled to leave {MAX_LEVELS}")
        if values.isna().any():
            details.append(f"{values.isna().sum():,} missing")
        names_by_kind[kind].append(repr(name) + (f" ({', '.join(details)})" if details else ""))
    listing = [f"  {kind}: {', '.join(members)}" for kind, members in sorted(names_by_kind.items())]
    if not features:
        raise ValueError(
            " ".join(["no column is left to use as a feature.", *map(str.strip, listing)])
        )
    parser.notes += ["Features (--categorical, --numeric and --drop override):", *listing]
    return pd.DataFrame(features).reset_index(drop=True)


def _encode_labels(labels: pd.Series) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    """Encode labels as integers from 0 in natural sort order, in which 2 precedes 10."""

    def make_sort_key(label: str) -> tuple[str, str]:
        return re.sub(
            r"\d+", lambda digits: digits[0].zfill(SORT_KEY_DIGITS), label.casefold()
        ), label

    names = sorted(labels.unique(), key=make_sort_key)
    return pd.Index(names).get_indexer(labels), tuple(names)
