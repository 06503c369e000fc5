"""The types, size limits and missing-value markers that the file readers share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any, Literal

import pandas as pd

MAX_CELLS = 30_000_000
MAX_COLUMNS = 1_000
# The separator and the header are inferred from this many rows.
SAMPLE_ROW_COUNT = 200
# Rows are converted in chunks, so that few of them exist as Python lists at one time.
CHUNK_ROW_COUNT = 5_000
TEXT_DTYPE = "string[pyarrow]"
MISSING_MARKERS = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
# These are valid labels, so they denote a missing value only in a column of quantities.
MISSING_QUANTITY_MARKERS = ("-", "--", "\u2013", "\u2014", ".", "..", "none", "nat", "missing")

QuoteStyle = Literal["standard", "backslash", "literal"]


@dataclass(frozen=True)
class FileOptions:
    """Overrides of a file's inferred layout; `None` means infer.

    Row numbers start at 1, and `header_row=0` means that there is no header.
    """

    encoding: str = "utf-8"
    separator: str | None = None
    header_row: int | None = None
    names: Sequence[str] = ()
    skip_rows: Sequence[int] = ()
    quote_style: QuoteStyle | None = None
    has_row_labels: bool | None = None
    sheet_name: str | None = None


@dataclass(frozen=True)
class Table:
    """Named columns indexed by row number in the file, with notes on the inferred layout."""

    cells: pd.DataFrame
    notes: tuple[str, ...] = ()
    separator: str | None = None
    # pandas and R's write.csv leave the header cell above their row labels empty.
    is_first_column_unnamed: bool = False
    sheet_name: str | None = None


def collect_records(records: Iterable[Sequence[Any]], dtype: str) -> pd.DataFrame:
    """Stack `records` in a frame indexed from 1, padding short ones with nulls.

    The size limits are checked during iteration, so an oversized input is not read to its end.
    """
    iterator = iter(records)
    chunks = [pd.DataFrame()]
    row_count, column_count = 0, 1
    while chunk := list(islice(iterator, CHUNK_ROW_COUNT)):
        row_count += len(chunk)
        column_count = max(column_count, *map(len, chunk))
        check_table_size(row_count, column_count)
        columns = dict(enumerate(zip_longest(*chunk)))
        chunks.append(pd.DataFrame(columns, range(len(chunk)), dtype=dtype))
    return pd.concat(chunks).set_axis(pd.RangeIndex(1, row_count + 1))


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise `ValueError` if the table exceeds `MAX_COLUMNS` or `MAX_CELLS`."""
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise ValueError(
            f"a table of at least {row_count:,} rows and {column_count:,} columns is over the "
            f"limit of {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells: use a sample"
        )
