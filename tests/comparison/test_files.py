"""Workbooks, compressed files and text encodings."""

import bz2
import datetime
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pytest
from comparison.helpers import assert_matches_wages, format_csv

from shiftproof.comparison import files
from shiftproof.comparison.columns import ParseOptions
from shiftproof.comparison.table import FileOptions


def make_zip(content, names=("data/wages.csv", "__MACOSX/data/._wages.csv")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def make_workbook(**rows_by_sheet):
    workbook, buffer = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def list_rows(frame):
    return [list(frame), *frame.astype(object).to_numpy().tolist()]


COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "ZIP": make_zip}


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_load_with_compressed_text_returns_same_dataset(load, wages, extension):
    text = "Wages\n\n" + format_csv(wages, sep=";", decimal=",")
    content = COMPRESSORS[extension](text.encode("utf-16"))
    dataset = load(content, FileOptions(encoding="utf-16"), name=f"wages.csv.{extension}")
    assert_matches_wages(dataset, wages)


@pytest.mark.parametrize("extension", [*COMPRESSORS, "xlsx"])
def test_load_with_oversized_or_corrupt_archive_raises(load, wages, monkeypatch, extension):
    if extension == "xlsx":
        content = make_workbook(wages=list_rows(wages))
    else:
        content = COMPRESSORS[extension](format_csv(wages).encode())
    for corrupt in (content[: len(content) // 2], b"region,wage\n"):
        with pytest.raises(ValueError, match=rf"wages\.{extension}"):
            load(corrupt, name=f"wages.{extension}")
    monkeypatch.setattr(files, "MAX_UNCOMPRESSED_BYTES", len(content) + 1)
    with pytest.raises(ValueError, match="MB uncompressed"):
        load(content, name=f"wages.{extension}")


def test_load_with_two_zip_members_raises(load):
    with pytest.raises(ValueError, match="exactly one file, but contains 2"):
        load(make_zip(b"", ["a.csv", "b.csv"]), name="wages.zip")


def test_load_with_workbook_skips_title_empty_rows_and_totals(load, wages):
    header, *body = list_rows(wages)
    rows = [["Wages"], [], header, *body[:9], [], *body[9:], ["Total", None, None, 1, 2, 3]]
    assert_matches_wages(load(make_workbook(wages=rows), name="wages.xlsx"), wages)


@pytest.mark.parametrize("cover", [[], [["Wages"], ["Exported by payroll"]]])
def test_load_with_cover_worksheet_raises_with_sheet_option(load, wages, cover):
    with pytest.raises(ValueError, match="--sheet"):
        load(make_workbook(cover=cover, wages=list_rows(wages)), name="wages.xlsx")


def test_load_with_several_worksheets_reads_first_or_named(load, wages):
    content = make_workbook(old=list_rows(wages[:48]), new=list_rows(wages))
    dataset = load(content, name="wages.xlsx")
    assert_matches_wages(dataset, wages[:48])
    assert "--sheet" in dataset.notes[0]
    assert_matches_wages(load(content, FileOptions(sheet_name="new"), name="wages.xlsx"), wages)
    with pytest.raises(ValueError, match="no worksheet is named 'newer'"):
        load(content, FileOptions(sheet_name="newer"), name="wages.xlsx")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.234, "2,5", "NA"], [1.234, 2.5, np.nan]),
        ([datetime.time(0, 1, 8, 750_000), datetime.time(13), None], [68.75, 46_800, np.nan]),
        ([datetime.timedelta(hours=h) for h in (1, 25, 50)], [3_600, 90_000, 180_000]),
    ],
)
def test_load_with_typed_worksheet_cells_keeps_values(load, wages, cells, expected):
    header, *body = list_rows(wages)
    rows = [[*header, "x"], *([*row, x] for row, x in zip(body, cells * 32, strict=True))]
    dataset = load(make_workbook(wages=rows), None, ParseOptions(decimal=","), name="wages.xlsx")
    np.testing.assert_array_equal(dataset.features.x, expected * 32)
    np.testing.assert_array_equal(dataset.target, wages.wage)


@pytest.mark.parametrize(("rows", "message"), [([], "no rows"), ([[1] * 1001], "over the limit")])
def test_load_with_empty_or_oversized_worksheet_raises(load, rows, message):
    with pytest.raises(ValueError, match=message):
        load(make_workbook(wages=rows), name="wages.xlsx")


@pytest.mark.parametrize("declared", ["cp1252", "latin-1"])
@pytest.mark.parametrize(
    ("actual", "message"),
    [("utf-16", "is UTF-16"), ("utf-16-be", "is UTF-16"), ("utf-8-sig", "UTF-8 byte-order mark")],
)
def test_load_with_wrong_encoding_raises_with_cause(load, wages, declared, actual, message):
    content = format_csv(wages).encode(actual)
    with pytest.raises(ValueError, match=message):
        load(content, FileOptions(encoding=declared))
    assert_matches_wages(load(content, FileOptions(encoding=actual)), wages)
