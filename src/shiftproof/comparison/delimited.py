"""Split delimited text into records: infer the dialect, and reject unbalanced quotes.

The standard `csv` module is the tokeniser. pandas pads short records without reporting them, and
pyarrow requires every record, including a title, to have the same number of fields.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from shiftproof.comparison.layout import extract_table
from shiftproof.comparison.table import (
    MISSING_MARKERS,
    MISSING_QUANTITY_MARKERS,
    SAMPLE_ROW_COUNT,
    TEXT_DTYPE,
    FileOptions,
    QuoteStyle,
    Table,
    collect_records,
)

# In order of precedence. The comma is last because it is also a decimal mark.
SEPARATORS = ("\t", ";", "|", ",")
# The default header of R's write.table.
QUOTED_NAMES_WITH_SPACES = r'"[^"]*"( "[^"]*")+\n'


@dataclass(frozen=True)
class Dialect:
    """The parameters of `csv.reader` that vary between files."""

    separator: str
    quote_style: QuoteStyle | None = None
    skip_initial_space: bool = True

    def make_reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.skip_initial_space,
            quoting=csv.QUOTE_NONE if self.quote_style == "literal" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.quote_style == "backslash" else None,
            strict=strict,
        )


class MultilineRecord(NamedTuple):
    """A record with a line break inside quotes, and the slice of lines that it spans."""

    fields: list[str]
    span: slice


def parse_delimited_text(text: str, options: FileOptions) -> Table:
    """Return the table in `text`, or raise `ValueError` if its rows cannot be told apart."""
    # Truncation keeps an unclosed quote in the sample below the csv module's field size limit.
    sample = list(islice(io.StringIO(text[: csv.field_size_limit()]), SAMPLE_ROW_COUNT))
    dialect = _infer_dialect(sample, options)
    multiline_records: list[MultilineRecord] = []
    records = collect_records(_iter_records(text, dialect, multiline_records), TEXT_DTYPE)
    if multiline_records and options.quote_style != "standard":
        _check_multiline_records(multiline_records, text, records, dialect)

    # R quotes its row numbers and no other number.
    separator = re.escape(dialect.separator)
    r_row = re.compile(rf'"\d+"({separator}"[^"]*")*{separator}[^"\s{separator}]')
    has_r_row_numbers = any(map(r_row.match, sample))
    table = extract_table(records, options, dialect.separator, has_r_row_numbers)
    if not multiline_records:
        return table
    note = (
        f"Rows with a line break inside a quoted cell: {len(multiline_records):,}, from line "
        f"{multiline_records[0].span.start + 1}."
    )
    return replace(table, notes=(*table.notes, note))


def _infer_dialect(sample: list[str], options: FileOptions) -> Dialect:
    separator = options.separator or _infer_separator(sample, options.quote_style)
    dialect = Dialect(separator, options.quote_style)
    if separator != " ":
        return dialect
    # Consecutive spaces delimit empty fields if that gives every row the header's field count,
    # or one more for a row label. Otherwise they align the columns.
    single_space = replace(dialect, skip_initial_space=False)
    header_count, *counts = map(len, filter(None, single_space.make_reader(sample)))
    # The sample may end inside its last record.
    is_regular = set(counts[:-1]) in ({header_count}, {header_count + 1})
    return single_space if is_regular and "  " not in sample[0] else dialect


def _infer_separator(sample: list[str], quote_style: QuoteStyle | None) -> str:
    """Return the separator that splits the most rows into the same number of fields."""

    def count_consistent_rows(separator: str) -> int:
        dialect = Dialect(separator, quote_style)
        # Each line is also parsed alone, so that an unbalanced quote cannot hide the later ones.
        by_line = (record for line in sample for record in dialect.make_reader([line]))
        return max(
            max(Counter(len(record) for record in records if len(record) > 1).values(), default=0)
            for records in (dialect.make_reader(sample), by_line)
        )

    separator = max(SEPARATORS, key=count_consistent_rows)
    row_count = count_consistent_rows(separator)
    # Spaces also occur inside cells, so they are chosen only if no other separator fits most rows.
    half = sum(1 for record in Dialect(separator).make_reader(sample) if record) / 2
    if re.fullmatch(QUOTED_NAMES_WITH_SPACES, sample[0]) or (
        row_count < half < count_consistent_rows(" ")
    ):
        return " "
    if not row_count:
        raise ValueError(
            "no comma, semicolon, tab, vertical bar or space separates the columns: specify --sep"
        )
    return separator


def _iter_records(
    text: str, dialect: Dialect, multiline_records: list[MultilineRecord]
) -> Iterator[list[str]]:
    """Yield every record, and append those that span several lines to `multiline_records`."""
    reader = dialect.make_reader(io.StringIO(text))
    start = 0
    try:
        for fields in reader:
            if reader.line_num > start + 1:
                multiline_records.append(MultilineRecord(fields, slice(start, reader.line_num)))
            start = reader.line_num
            yield fields
    except csv.Error as error:
        raise _make_quote_error(slice(start, reader.line_num), f"is invalid ({error})") from error


def _check_multiline_records(
    multiline_records: list[MultilineRecord], text: str, records: pd.DataFrame, dialect: Dialect
) -> None:
    """Raise `ValueError` if an unbalanced quote has merged several rows into one record.

    Two unbalanced quotes in one column form a valid quoted cell, so syntax alone cannot decide.
    Such a cell is recognised by its lines, which have the fields of the table's other rows.
    """
    lines = io.StringIO(text).readlines()
    expects_digit = _find_digit_columns(records)
    if dialect.separator == "\t":
        # Prose contains commas but not tabs, so here the number of fields is sufficient evidence.
        expects_digit = [False] * len(expects_digit)
    unquoted = replace(dialect, quote_style="literal")
    for fields, span in multiline_records:
        try:
            list(dialect.make_reader(lines[span], strict=True))
        except csv.Error as error:
            raise _make_quote_error(span, "is not closed at the end of a cell") from error
        # The record's single-line cells are replaced, since they may contain quoted separators.
        masked = dialect.separator.join(field if "\n" in field else "0" for field in fields)
        rows = [row for row in unquoted.make_reader(io.StringIO(masked)) if any(row)]
        match_count = sum(_is_table_row(row, expects_digit) for row in rows)
        if match_count >= max(2, len(rows) / 2):
            raise _make_quote_error(span, f"would merge {len(rows):,} rows into one")


def _find_digit_columns(records: pd.DataFrame) -> list[bool]:
    """Return, for each column up to the last non-empty one, whether most cells have a digit."""
    field_counts = records.count(axis=1)
    modal_count = field_counts[field_counts > 0].mode().max()
    sample = records[field_counts == modal_count].head(SAMPLE_ROW_COUNT).fillna("")
    is_in_use = (sample != "").any()[::-1].cummax()[::-1]
    return [cells.str.contains(r"\d").mean() > 0.5 for _, cells in sample.loc[:, is_in_use].items()]


def _is_table_row(fields: list[str], expects_digit: list[bool]) -> bool:
    column_count = len(expects_digit)
    if len(fields) < column_count or any(fields[column_count:]):
        return False
    return all(
        re.search(r"\d", field) or field.lower() in MISSING_MARKERS + MISSING_QUANTITY_MARKERS
        for field, is_expected in zip(fields, expects_digit, strict=False)
        if is_expected
    )


def _make_quote_error(span: slice, problem: str) -> ValueError:
    return ValueError(
        f"line {span.start + 1}: a quotation mark opens a cell that extends to line {span.stop} "
        f"and {problem}: correct it, or specify --quotes literal (quotation marks are ordinary "
        'characters), --quotes backslash (they are escaped as \\") or --quotes standard (the cell '
        "is correct)"
    )
