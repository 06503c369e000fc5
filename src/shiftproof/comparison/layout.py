"""Locate the header and the data rows among the records of a text file or a worksheet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from shiftproof.comparison.table import SAMPLE_ROW_COUNT, TEXT_DTYPE, FileOptions, Table

# A row with at most this fraction of the median number of non-empty cells is a title.
MAX_TITLE_FILL = 0.7
# A row in which at least this fraction of the non-empty cells are numbers is not a header.
MIN_DATA_NUMBER_FRACTION = 0.25


def extract_table(
    records: pd.DataFrame,
    options: FileOptions,
    separator: str | None = None,
    has_r_row_numbers: bool = False,
) -> Table:
    """Remove titles, empty rows, totals and row labels from `records`, and name the columns.

    `records` is indexed by row number, and is null beyond each record's last field.
    `has_r_row_numbers` means that the first field is quoted as R quotes its row numbers.
    """
    field_counts = records.count(axis=1)
    text = records.astype(TEXT_DTYPE).fillna("").apply(lambda column: column.str.strip())
    text = text[(text != "").any(axis=1) & ~text.index.isin(options.skip_rows)]
    if len(text) < 2:
        raise ValueError("the file has no rows of data")

    header_row = _find_header_row(text, options)
    body = text[text.index > header_row]
    if body.empty:
        raise ValueError(f"the file has no rows of data below row {header_row}")
    header = list(text.loc[header_row])[: field_counts[header_row]] if header_row else []
    notes = [f"Skipped the text above row {header_row}."] if header_row > text.index[0] else []
    if _has_totals_row(body):
        notes.append(f"Dropped row {body.index[-1]}, which contains totals.")
        body = body.iloc[:-1]
    field_counts = field_counts[body.index]
    has_row_labels = options.has_row_labels
    if has_row_labels is None:
        has_row_labels = _has_row_labels(body, len(header), field_counts, has_r_row_numbers)
    if has_row_labels:
        notes.append("Dropped the first field of each row as a row label (--row-labels overrides).")
        body, field_counts = body.iloc[:, 1:], field_counts - 1
    _check_field_counts(body, header, field_counts)

    header = (header + [""] * body.shape[1])[: body.shape[1]]
    is_in_use = (body != "").any().to_numpy() | (np.array(header) != "")
    column_count = np.flatnonzero(is_in_use)[-1] + 1
    body = body.iloc[:, :column_count]
    if separator is None:
        # A worksheet's numbers keep their type, so that no decimal mark is inferred for them.
        body = records.loc[body.index, body.columns]
    if options.names and header_row:
        notes.append(f"Replaced row {header_row}, the header, by --names (--no-header keeps it).")
    if options.names and len(options.names) != column_count:
        raise ValueError(f"--names has {len(options.names)} names for {column_count} columns")
    body.columns = normalise_column_names(options.names or header[:column_count])
    summary = f"Read {len(body):,} rows and {column_count} columns"
    summary += f", separated by {separator!r}." if separator else "."
    is_first_column_unnamed = bool(header_row and not options.names and not header[0])
    return Table(body, (summary, *notes), separator, is_first_column_unnamed)


def normalise_column_names(header: Sequence[str]) -> list[str]:
    """Normalise Unicode and whitespace, and name an unnamed column by its position from 1."""
    names = [
        re.sub(r"\s+", " ", unicodedata.normalize("NFKC", name)).strip() or str(position)
        for position, name in enumerate(header, start=1)
    ]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{count} columns are named {name!r}: rename them, or specify --names or --header-row"
        )
    return names


def _find_header_row(text: pd.DataFrame, options: FileOptions) -> int:
    """Return the header's row number, or 0 if there is no header."""
    if options.header_row is not None:
        if options.header_row and options.header_row not in text.index:
            raise ValueError(f"--header-row {options.header_row}: that row is empty or absent")
        return options.header_row
    cell_counts = (text.head(SAMPLE_ROW_COUNT) != "").sum(axis=1)
    row = int((cell_counts > MAX_TITLE_FILL * cell_counts.median()).idxmax())
    number_count = text.loc[row].str.fullmatch(r"[-+]?[.,]?\d[\d.,]*").sum()
    is_data = number_count >= MIN_DATA_NUMBER_FRACTION * cell_counts[row]
    if options.names:
        # A label recurs in its column, whereas a column name does not.
        recurs = (text.loc[row + 1 :] == text.loc[row]).any() & (text.loc[row] != "")
        return 0 if is_data or recurs.any() else row
    if is_data:
        raise ValueError(
            f"row {row} contains numbers, so it may be data and not the header: specify "
            f"--no-header (the columns are then 1, 2, ...), --names A,B,... or --header-row {row}"
        )
    return row


def _has_totals_row(body: pd.DataFrame) -> bool:
    """Return whether the last row, and no other, starts with a word such as "Total"."""
    column = (body.iloc[-1] != "").idxmax()
    is_total = body[column].str.fullmatch(r"((grand )?totals?|sum):?", case=False)
    return bool(is_total.iloc[-1] and is_total.sum() == 1)


def _has_row_labels(
    body: pd.DataFrame, name_count: int, field_counts: pd.Series, has_r_row_numbers: bool
) -> bool:
    """Return whether rows start with a label that has no header cell, as in R's write.table."""
    if not name_count or field_counts.mode().max() != name_count + 1:
        return False
    if has_r_row_numbers:
        return True
    if not body[0].is_unique:
        return False
    if (body[name_count] != "").mean() > 0.5:
        return True
    # Row labels with an empty last column look the same as trailing separators.
    raise ValueError(
        f"the header has {name_count} fields and row {body.index[0]} has {name_count + 1}: specify "
        f"--row-labels if {body.iloc[0, 0]!r} is a row label, as in R's write.table, or "
        "--no-row-labels if it belongs to the first named column"
    )


def _check_field_counts(body: pd.DataFrame, header: list[str], field_counts: pd.Series) -> None:
    """Raise `ValueError` if a row lacks a named column or has a value beyond the header."""
    named_indices = [index for index, name in enumerate(header) if name]
    if named_indices:
        minimum, expected = named_indices[-1] + 1, len(header)
    else:
        minimum = expected = int(field_counts.mode().iloc[0])
    is_ragged = (field_counts < minimum) | (body.iloc[:, expected:] != "").any(axis=1)
    if is_ragged.any():
        row = is_ragged.idxmax()
        raise ValueError(
            f"row {row} has {field_counts[row]} fields where {expected} are expected (rows "
            f"affected: {is_ragged.sum():,}): correct it, exclude it with --skip-rows {row}, or "
            "check --sep, --quotes and --header-row"
        )
