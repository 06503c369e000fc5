"""Dates, times, durations and numbers with units are parsed or reported, never excluded."""

import uuid

import numpy as np
import pandas as pd
import pytest
from comparison.helpers import assert_matches_wages, format_csv

START = pd.Timestamp("2018-06-25")


@pytest.mark.parametrize(
    "date_format",
    ["%d%b%Y", "%d%b%y", "%d%b%Y:00:00:00", "%d/%b/%Y", "%d-%b-%y", "%B %dth, %Y", "%Y%m%d"],
)
def test_load_with_date_format_returns_days(load, wages, date_format):
    assert_matches_wages(load(format_csv(wages, date_format=date_format)), wages)


@pytest.mark.parametrize(
    "expected_by_cell",
    [
        {"25jun2018": 17_707, "01JAN70": 0, "01jan68": 35_794},
        {"1:08.750": 68.75, "59.5": 59.5, "1:02:03.250": 3_723.25},
        {"1:08,5": 68.5, "2:00": 120, "-0:01,5": -1.5},
        {"00:00:01": 1, "13:30:00": 48_600, "100:00:00": 360_000},
        {"1:08": 68, "23:59": 1_439, "0:00": 0},
        {"12:30 AM": 1_800, "12:30:01 pm": 45_001, "1 PM": 46_800},
        {"0 days 00:01:08.750000": 68.75, "1 day, 2:00:00": 93_600, "-1 days +23:00:00": -3_600},
    ],
)
def test_load_with_temporal_cells_returns_days_or_seconds(load, wages, expected_by_cell):
    dataset = load(wages.assign(x=list(expected_by_cell) * 32))
    assert list(dataset.features.x) == list(expected_by_cell.values()) * 32


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1:08.750", "1:09.000", "DNF"], "row 4: 'DNF' is not a time or duration"),
        (["1:08.750", "1:09.000", "1:75.000"], "row 4: '1:75.000' is not a time or duration"),
        (["1:02:03", "59:30", "58:00"], "row 3: '59:30' may be hours:minutes or minutes:seconds"),
        (["25jun2018", "26jun2018", "31jun2018"], "row 4: '31jun2018' is not a date"),
    ],
)
def test_load_with_invalid_temporal_cell_raises_with_row(load, wages, cells, message):
    with pytest.raises(ValueError, match=f"column 'x', {message}"):
        load(wages.assign(x=cells * 32))


@pytest.mark.parametrize(
    ("name", "format_cell"),
    [
        ("x", lambda i: f"{i} kg"),
        ("x", lambda i: f"0:{i // 60:02}:{i % 60:02}"),
        ("x", lambda i: f"{START + pd.Timedelta(days=i):%Y%m%d}"),
        ("year", lambda i: 1920 + i),
    ],
)
def test_load_with_consecutive_quantities_keeps_column(load, wages, name, format_cell):
    dataset = load(wages.assign(**{name: list(map(format_cell, range(96)))}))
    np.testing.assert_array_equal(np.diff(dataset.features[name]), 1)


@pytest.mark.parametrize(
    "template",
    [
        "{i}h {i}m",
        "PT{i}M",
        "{i} ft 11 in",
        "{i}'11\"",
        "{i}.5 m²",
        "{i} µg/m³",
        "<{i}.5",
        "Rs. {i}",
        "pH {i}.5",
        "19{i:02}Q1",
        "Q1 19{i:02}",
        "19{i:02}-W05",
        "19{i:02}/06",
        "25 août 19{i:02}",
        "19{i:02}年6月25日",
        "Jun-{i:02}",
        "19{i:02}0625T103000",
        "19{i:02}-06-25-10-30",
        "Mon Jun 25 10:30:00 19{i:02}",
    ],
)
def test_load_with_unsupported_quantity_format_raises_with_column(load, wages, template):
    frame = wages.assign(x=[template.format(i=i) for i in range(96)])
    with pytest.raises(ValueError, match=r"column 'x', row 2: .* --drop 'x'"):
        load(frame)
    assert_matches_wages(load(frame, drop=["x"]), wages)


@pytest.mark.parametrize(
    "template",
    ["A{i}", "INV-2020-{i}", "(555) 123-{i:04}", "u{i}@example.org", "{uuid}"],
)
def test_load_with_identifier_format_excludes_column(load, wages, template):
    rng = np.random.default_rng(0)
    cells = [template.format(i=i, uuid=uuid.UUID(bytes=rng.bytes(16))) for i in range(96)]
    assert_matches_wages(load(wages.assign(x=cells)), wages)
