"""Recognise identifier columns, which are excluded from the features."""

import re

import pandas as pd

from shiftproof.comparison.columns import ParsedColumn
from shiftproof.comparison.table import Table
from shiftproof.comparison.temporal import CLOCK_TIME, MONTH, SAMPLE_CELL_COUNT

# One-hot encoding keeps this many levels, so text with no more is never an identifier.
MAX_LEVELS = 30
IDENTIFIER_NAME = r"(?i:(.*[ _.])?(id|key|index))|.*[a-z]I[dD]"
ROW_LABELS_NAME = r"Unnamed: 0(\.\d+)?|__index_level_\d+__"
TEMPORAL_NAME = r"(?i)(.*[ _.])?(date|time|timestamp|duration|year|month|week|day|hour)s?"
# Matched against lower-case text.
QUANTITY_PATTERNS = (
    r"^\W*\d",  # 5 ft 11 in, 2018Q1, 25 juin 2018, <0.5
    r"^\D{1,12}\d[\d,]*[.,]\d+$",  # pH 7.25
    r"^(?:rs|rp|kr|zł|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|nzd|krw|rub|usd|eur|gbp)\.? ?-?\d",
    r"^\w+\.?[-/ ](?:\d\d?,? )?(?:19|20)\d\d$",  # Q1 2018, juin 25, 2018
    rf"\b{MONTH}\W*\d",  # Jun-18
    r"^pt?\d+[ymwdhs]",  # ISO 8601 durations
    CLOCK_TIME,
)
# Telephone or account numbers: nine or more digits that do not start with a date.
NUMERIC_CODE = (
    r"(?!(?:19|20)\d\d[-/ ]?[01]\d[-/ ]?[0-3]\d|\d\d[-/]\d\d[-/]\d{4})(?:[-+()/ ]*\d){9,}"
)
# Month, weekday and unit names are a small vocabulary; addresses, hashes and prose are not.
MAX_QUANTITY_WORDS = 30


def is_identifier(name: str, column: ParsedColumn, table: Table) -> bool:
    """Return whether `column` holds mostly unique text, row numbers or an integer key.

    Raises `ValueError` for mostly unique text that appears to be quantities in an unsupported
    format, since excluding it would discard a feature.
    """
    kind, values = column
    is_index = re.fullmatch(ROW_LABELS_NAME, name) or (
        table.is_first_column_unnamed and name == "1"
    )
    has_key_name = re.fullmatch(IDENTIFIER_NAME, name)
    if kind == "categories":
        if values.nunique() <= max(MAX_LEVELS, values.count() / 2):
            return False
        if not has_key_name:
            _reject_unparsed_quantities(name, values)
        return True
    if kind != "numbers" or not (values % 1 == 0).all():
        return False
    # A saved index may be shuffled or repeated, and leaks a target by which rows were sorted.
    if is_index:
        return True
    is_counter = values.diff().abs().median() == 1 and not re.fullmatch(TEMPORAL_NAME, name)
    return bool(values.is_unique and (is_counter or has_key_name))


def _reject_unparsed_quantities(name: str, labels: pd.Series) -> None:
    sample = labels.dropna().astype(object).drop_duplicates().head(SAMPLE_CELL_COUNT)
    text = sample.str.lower()
    is_quantity = text.str.contains("|".join(QUANTITY_PATTERNS)) & ~text.str.fullmatch(NUMERIC_CODE)
    word_count = text[is_quantity].str.findall(r"[^\W\d]+").explode().nunique()
    if is_quantity.mean() > 0.5 and word_count <= MAX_QUANTITY_WORDS:
        row = is_quantity.idxmax()
        raise ValueError(
            f"column {name!r}, row {row}: {sample[row]!r} appears to be a date, time, duration or "
            "number with a unit in an unsupported format: convert the column to numbers, "
            f"YYYY-MM-DD or h:mm:ss, or specify --drop {name!r} or --categorical {name!r}"
        )
