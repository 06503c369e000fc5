"""Row labels and quotation marks must never shift a column or lose a row."""

import csv
from itertools import product

import numpy as np
import pytest
from comparison.helpers import assert_matches_wages, format_csv

from shiftproof.comparison.table import FileOptions


def format_r_table(frame, separator, quote=True):
    """Return the output of R's write.table(frame, sep=separator, quote=quote, na="")."""

    def format_cell(value):
        if isinstance(value, str) and quote:
            return '"' + value.replace('"', '\\"') + '"'
        return "" if value is None else str(value).removesuffix(" 00:00:00")

    rows = [(str(index + 1), *row) for index, row in enumerate(frame.itertuples(index=False))]
    return "".join(separator.join(map(format_cell, row)) + "\n" for row in [list(frame), *rows])


@pytest.mark.parametrize("separator", [" ", ",", "\t", ";"])
@pytest.mark.parametrize("empty_column_index", [None, 0, 3, 6])
def test_load_with_r_table_aligns_columns(load, wages, separator, empty_column_index):
    frame = wages.copy()
    if empty_column_index is not None:
        frame.insert(empty_column_index, "comment", None)
    assert_matches_wages(load(format_r_table(frame, separator)), wages)


@pytest.mark.parametrize("separator", [",", "\t"])
def test_load_with_unquoted_r_table_aligns_columns(load, wages, separator):
    text = format_r_table(wages, separator, quote=False)
    assert_matches_wages(load(text), wages)
    assert_matches_wages(load(text, FileOptions(names=list(wages), header_row=1)), wages)


def test_load_with_row_labels_or_trailing_separator_requires_option(load, wages):
    labelled = format_r_table(wages.assign(comment=None), ",", quote=False)
    trailing = "id," + labelled.replace(",comment", "")
    for text, has_row_labels in ((labelled, True), (trailing, False)):
        with pytest.raises(ValueError, match="--row-labels if '1' is a row label"):
            load(text)
        assert_matches_wages(load(text, FileOptions(has_row_labels=has_row_labels)), wages)


def test_load_with_trailing_separator_after_data_rows_keeps_first_column(load, wages):
    text = format_csv(wages).replace("\n", ",\n").replace(",\n", "\n", 1)
    assert_matches_wages(load(text), wages)


def test_load_with_backslash_quotes_unescapes_cells(load, wages):
    wages.loc[[3, 13], "sector"] = 'pipes 5"'
    text = format_r_table(wages, " ")
    with pytest.raises(ValueError, match="--quotes backslash"):
        load(text)
    assert_matches_wages(load(text, FileOptions(quote_style="backslash")), wages)


def test_load_with_space_aligned_columns_collapses_spaces(load, wages):
    wages = wages.replace({"East Coast": "East", "farm work": "farming"})
    assert_matches_wages(load(wages.to_string(index=False)), wages)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("closing_cell", ['pipes 5"', '5" pipes', '"small bolt', "no quote"])
def test_load_with_unbalanced_quote_raises_with_line_number(load, wages, separator, closing_cell):
    for closing_row, column_index in product([4, 60], [0, 2, 5]):
        frame = wages.drop(columns="sector")
        frame.insert(column_index, "sector", wages.sector)
        frame.loc[[3, closing_row], "sector"] = '"big bolt', closing_cell
        text = format_csv(frame, sep=separator, quoting=csv.QUOTE_NONE)
        with pytest.raises(ValueError, match="line 5: a quotation mark"):
            load(text)
    assert_matches_wages(load(text, FileOptions(quote_style="literal")), frame)


def test_load_with_unbalanced_quote_before_quoted_cell_raises(load, wages):
    wages.loc[3, "region"], wages.loc[4, "sector"] = "PLACEHOLDER", "oil, gas, coal"
    with pytest.raises(ValueError, match="line 5: a quotation mark"):
        load(format_csv(wages).replace("PLACEHOLDER", '"North'))


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("cell", ['5" pipe', "a{0}b", "a\nb", "a{0}b\n\nc{0}d\ne", '"a"\n"b"'])
def test_load_with_correctly_quoted_cells_keeps_every_row(load, wages, separator, cell):
    cell = cell.format(separator)
    wages.loc[::2, "sector"] = cell
    dataset = load(format_csv(wages, sep=separator))
    assert_matches_wages(dataset, wages.replace({cell: " ".join(cell.split())}))
    assert ("line break inside a quoted cell: 48" in " ".join(dataset.notes)) == ("\n" in cell)


def test_load_with_prose_that_has_as_many_commas_as_rows_keeps_cell(load, wages):
    wages.loc[3, "sector"] = "oil, gas, coal, ore\nsand, salt, clay"
    np.testing.assert_array_equal(load(wages).target, wages.wage)


def test_load_with_standard_quotes_accepts_cell_that_resembles_rows(load, wages):
    wages.loc[3, "sector"] = "1,2,3,4\n5,6,7"
    with pytest.raises(ValueError, match="would merge 2 rows into one"):
        load(wages)
    dataset = load(wages, FileOptions(quote_style="standard"))
    np.testing.assert_array_equal(dataset.target, wages.wage)
