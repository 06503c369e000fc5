"""Parse a column as numbers, dates, durations or labels, and raise if it is ambiguous."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Literal, NamedTuple

import pandas as pd

from shiftproof.comparison.table import MISSING_MARKERS, MISSING_QUANTITY_MARKERS, TEXT_DTYPE, Table
from shiftproof.comparison.temporal import (
    SAMPLE_CELL_COUNT,
    parse_compact_dates,
    parse_dates,
    parse_durations,
)

BOOLEAN_LABELS = ("TRUE", "FALSE", "YES", "NO")
UNIT = r"^(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD) |[A-Z]{0,2}\$|[€£¥₹]|%$| [A-Za-z°/]+$"
NUMBER_WITH_AFFIX = r"[-+(]?[$€£¥₹]? ?-?[.,]?\d[\d.,' ]*(%|\)|-|[$€£¥₹]| ?[A-Za-z°/]{1,8})?"
# Up to this many distinct values such as "9th" or "2B" are labels and not malformed numbers.
MAX_AFFIXED_LABELS = 20
# The variance of a squared error is a fourth power, which must not overflow.
MAX_MAGNITUDE = 1e60
MAX_QUOTED_LENGTH = 60
THOUSANDS_MARKS = {".": ",", ",": "."}
NUMBER_PATTERNS = {
    decimal: rf"[-+]?((\d+|[1-9]\d{{0,2}}([ '{thousands}]\d{{3}})+)"
    rf"([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    for decimal, thousands in THOUSANDS_MARKS.items()
}


@dataclass(frozen=True)
class ParseOptions:
    """Overrides of the inferred value formats; `None` means infer."""

    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    missing: Sequence[str] = ()
    exact_labels: bool = False


class ParsedColumn(NamedTuple):
    """A column's inferred type and its values: floats, or a categorical for "categories"."""

    kind: Literal["categories", "dates", "durations", "numbers", "numbers with units"]
    values: pd.Series


class ColumnParser:
    """Parses the columns of `table`, and records each inference in `notes`."""

    def __init__(self, table: Table, options: ParseOptions) -> None:
        self.table = table
        self.options = options
        self.notes: list[str] = []

    def parse_labels(self, name: str, is_group: bool = False) -> pd.Series:
        """Return text, merging labels that differ only in case or a trailing full stop."""
        text = self._get_text(name, is_group).str.replace(r"^(-?\d+)[.,]0$", r"\1", regex=True)
        if (text == "NA").any():
            self.notes.append(f"In {name!r}, read 'NA' as a label (--missing NA overrides).")
        if not self.options.exact_labels:
            counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
            variants = counts.index.to_series()
            canonical = variants.groupby(variants.str.lower().str.rstrip(".")).transform("first")
            merged = canonical[canonical != variants]
            if len(merged):
                self.notes.append(
                    f"In {name!r}, read {merged.index[0]!r} as {merged.iloc[0]!r} (labels "
                    f"merged: {len(merged)}; --exact-labels disables this)."
                )
                text = text.map(canonical)
        return text.astype(object).reindex(self.table.cells.index)

    def parse_quantities(self, name: str, required: bool = False) -> ParsedColumn | None:
        """Return the column as floats. If it contains labels, return `None` unless `required`."""
        cells = self.table.cells[name]
        if pd.api.types.is_timedelta64_dtype(cells):
            return ParsedColumn("durations", cells.dt.total_seconds())
        if pd.api.types.is_numeric_dtype(cells) and not self.options.missing:
            column: ParsedColumn | None = ParsedColumn("numbers", cells.astype(float))
        else:
            column = self._parse_text(name, required)
        if column is None:
            return None
        kind, values = column
        is_too_large = values.abs() > MAX_MAGNITUDE
        if is_too_large.any():
            expected = f"a number of magnitude at most {MAX_MAGNITUDE:g}"
            raise make_cell_error(name, values[is_too_large].astype(str), expected)
        if kind == "numbers" and not required and (days := parse_compact_dates(values)) is not None:
            kind, values = "dates", days
        return ParsedColumn(kind, values.reindex(cells.index))

    def _parse_text(self, name: str, required: bool) -> ParsedColumn | None:
        text = self._get_text(name)
        text = text[~text.str.lower().isin(MISSING_QUANTITY_MARKERS)]
        if (values := parse_dates(text, self.options.day_first)) is not None:
            column, expected = ParsedColumn("dates", values), "a date"
        elif (values := parse_durations(text)) is not None:
            column, expected = ParsedColumn("durations", values), "a time or duration"
        else:
            return self._parse_numbers(name, text, required)
        if values.isna().any():
            raise make_cell_error(name, text[values.isna()], expected)
        return column

    def _get_text(self, name: str, is_group: bool = False) -> pd.Series:
        """Return the non-missing cells as text, with Unicode and whitespace normalised."""
        try:
            text = self.table.cells[name].dropna().astype(TEXT_DTYPE)
        except UnicodeError as error:
            raise ValueError(f"column {name!r} contains bytes: specify --drop {name!r}") from error
        if text.str.contains(r"[^ -~]|^ | $|  ").any():
            text = text.str.normalize("NFKC").str.replace("\u2212", "-")
            text = text.str.replace(r"\s+", " ", regex=True).str.strip()
        is_missing = text.str.lower().isin(MISSING_MARKERS)
        # NA is a region among codes such as EU and SA, but a missing value among TRUE and FALSE.
        if (text == "NA").any():
            present = text[~is_missing]
            is_code = present.str.fullmatch("[A-Z]{2,5}")
            is_region = is_code & ~present.isin([*BOOLEAN_LABELS, *self.options.missing])
            # Rows with a missing group are dropped, so for a group one code is sufficient.
            if is_region.any() and (is_group or is_code.all()):
                is_missing &= text != "NA"
        if markers := list(self.options.missing):
            is_missing |= text.isin(markers)
            is_missing |= text.str.replace(r"[.,]0+$", "", regex=True).isin(markers)
        return text[~is_missing]

    def _parse_numbers(self, name: str, text: pd.Series, required: bool) -> ParsedColumn | None:
        cells = self.table.cells[name][text.index]
        is_typed = _is_typed_number(cells)
        unitless = _strip_unit(text)
        literals = unitless.str.replace("\u2019", "'")
        candidates = [self.options.decimal] if self.options.decimal else list(NUMBER_PATTERNS)
        matches = pd.DataFrame(
            {mark: literals.str.fullmatch(NUMBER_PATTERNS[mark]) | is_typed for mark in candidates}
        )
        marks = list(matches.columns[matches.all()])
        if not marks:
            if required or _is_mostly_numeric(text, matches.any(axis=1)):
                raise make_cell_error(name, text[~matches[matches.sum().idxmax()]], "a number")
            return None
        literals = literals[~is_typed]
        punctuated = literals[literals.str.contains("[.,]")]
        is_ambiguous = len(marks) > 1 and len(punctuated)
        mark = self._infer_decimal_mark(name, punctuated) if is_ambiguous else marks[0]
        if mark == "," and punctuated.str.contains(",").any():
            self.notes.append(f"In {name!r}, read the comma as the decimal mark.")
        literals = literals.str.replace(f"[ '{THOUSANDS_MARKS[mark]}]", "", regex=True)
        values = literals.str.replace(mark, ".").astype("float64[pyarrow]").astype(float)
        values = values.reindex(text.index).fillna(cells[is_typed].astype(float))
        return ParsedColumn("numbers" if unitless is text else "numbers with units", values)

    def _infer_decimal_mark(self, name: str, ambiguous: pd.Series) -> str:
        """Resolve values such as 1,234 or 1.234 from the table's unambiguous numbers."""
        marks = set()
        sample = self.table.cells.head(SAMPLE_CELL_COUNT).select_dtypes(exclude="number")
        for _, cells in sample.items():
            text = cells[~_is_typed_number(cells)].dropna().map(str).astype(TEXT_DTYPE)
            matches = {mark: text.str.fullmatch(NUMBER_PATTERNS[mark]) for mark in NUMBER_PATTERNS}
            marks |= {m for m in matches if (matches[m] & ~matches[THOUSANDS_MARKS[m]]).any()}
        if len(marks) == 1:
            return marks.pop()
        if not marks and self.table.separator != ";" and not ambiguous.str.contains(",").any():
            return "."
        raise ValueError(
            f"column {name!r}, row {ambiguous.index[0]}: {ambiguous.iloc[0]!r} may have a decimal "
            "mark or a thousands separator: specify --decimal . or --decimal ,"
        )


def make_cell_error(name: str, invalid_cells: pd.Series, expected: str) -> ValueError:
    """Return an error that names the first invalid cell and the options that resolve it."""
    row, value = invalid_cells.index[0], invalid_cells.iloc[0][:MAX_QUOTED_LENGTH]
    return ValueError(
        f"column {name!r}, row {row}: {value!r} is not {expected} (cells affected: "
        f"{len(invalid_cells):,}): correct it, or specify --missing {value!r}, --skip-rows {row}, "
        f"--categorical {name!r} or --drop {name!r}"
    )


def _is_typed_number(cells: pd.Series) -> pd.Series:
    """Return a mask of the cells that a worksheet or Parquet file stores as numbers."""
    if cells.dtype != object:
        return pd.Series(pd.api.types.is_numeric_dtype(cells), cells.index, dtype=bool)
    return cells.map(lambda x: isinstance(x, Number) and not isinstance(x, bool)).astype(bool)


def _strip_unit(text: pd.Series) -> pd.Series:
    """Remove a currency symbol or unit that all cells share, or else return `text` itself."""
    if text.empty or not text.str.contains(UNIT).all():
        return text
    unit = text.head(1).str.extract(f"({UNIT})").iloc[0, 0]
    if not text.str.contains(unit, regex=False).all():
        return text
    return text.str.replace(unit, "", n=1).str.strip()


def _is_mostly_numeric(text: pd.Series, is_number: pd.Series) -> bool:
    """Return whether parsing the column as labels would discard the order of its numbers."""
    is_distinct = ~text.duplicated()
    if is_number.mean() > 0.5 or is_number[is_distinct].mean() > 0.5:
        return True
    has_affix = text[is_distinct].str.fullmatch(NUMBER_WITH_AFFIX)
    return bool(has_affix.sum() > MAX_AFFIXED_LABELS and has_affix.mean() > 0.5)
