"""Equivalent files give the same dataset, and invalid ones an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from comparison.helpers import assert_matches_wages, format_csv, replace_first_cell

from shiftproof.comparison import table as table_module
from shiftproof.comparison.columns import ParseOptions
from shiftproof.comparison.dataset import ColumnRoles, prepare_dataset
from shiftproof.comparison.encoding import check_encoded_size, make_encoder
from shiftproof.comparison.files import read_table
from shiftproof.comparison.table import FileOptions

EQUIVALENT_FILES = {
    "clean": format_csv,
    "tabs": lambda t: format_csv(t, sep="\t"),
    "decimal commas": lambda t: format_csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: format_csv(t, decimal=","),
    "byte-order mark": lambda t: "\ufeff" + format_csv(t, lineterminator="\r\n", quoting=1),
    "spaces": lambda t: format_csv(t, quoting=2).replace(",", ", "),
    "title": lambda t: "Wages,,,,,\nExported by,payroll\n\n" + format_csv(t),
    "empty rows": lambda t: format_csv(t).replace("\n", "\n\n,,,,,\n", 5),
    "trailing separator": lambda t: format_csv(t).replace("\n", ",\n"),
    "totals": lambda t: format_csv(t) + "Total,,,1,2,3\n",
    "row numbers": lambda t: format_csv(t, index=True),
    "shuffled row numbers": lambda t: format_csv(t.set_axis(t.index * 7 % 96), index=True),
    "row numbers of two tables": lambda t: format_csv(t.set_axis(t.index % 50), index=True),
    "row numbers saved twice": lambda t: format_csv(t.assign(**{"Unnamed: 0": t.index * 7 % 96})),
    "header case": lambda t: format_csv(t.rename(columns=str.upper)),
    "label case": lambda t: format_csv(replace_first_cell(t, "region", "NORTH ")),
    "column order": lambda t: format_csv(t.iloc[:, ::-1]),
    "thousands": lambda t: format_csv(t.assign(wage=t.wage.map("${:,.2f}".format))),
    "reais": lambda t: format_csv(t.assign(wage=t.wage.map("R$ {:.2f}".format))),
    "francs": lambda t: format_csv(
        t.assign(wage=t.wage.map("CHF {:,.2f}".format).str.replace(",", "\u2019"))
    ),
    "minus sign": lambda t: format_csv(
        t.assign(change=t.change.astype(str).str.replace("-", "\u2212"))
    ),
    "day first": lambda t: format_csv(t, date_format="%d.%m.%Y"),
    "month first": lambda t: format_csv(t, date_format="%m/%d/%y"),
    "month names": lambda t: format_csv(t, date_format="%d %b %Y"),
}


@pytest.mark.parametrize("serialise", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_load_with_equivalent_file_returns_same_dataset(load, wages, serialise):
    assert_matches_wages(load(serialise(wages)), wages)


def test_read_table_with_parquet_returns_same_dataset(wages, tmp_path):
    wages.astype({"sector": "category"}).set_index("region").to_parquet(tmp_path / "w.PARQUET")
    table = read_table(tmp_path / "w.PARQUET", FileOptions())
    assert_matches_wages(
        prepare_dataset(table, ColumnRoles("wage", ["region"]), ParseOptions()), wages
    )


INVALID_FILES = {
    "is empty": lambda t: "\n",
    "no rows of data": lambda t: format_csv(t[:0]),
    "--encoding": lambda t: format_csv(t).encode("utf-16"),
    "--no-header": lambda t: format_csv(t, header=False),
    "--sep": lambda t: format_csv(t[["school", "change", "wage"]], sep="~"),
    "row 98 has 2 fields where 6": lambda t: format_csv(t) + "North,2020-01-01",
    "row 98 has 7 fields where 6": lambda t: format_csv(t) + "North,2020-01-01,retail,9,0,5,1200",
    "2 columns are named 'wage'": lambda t: format_csv(t).replace("change", "wage"),
    "row 2: 'about 3' is not a number": lambda t: format_csv(
        replace_first_cell(t, "change", "about 3")
    ),
    "row 2: 'inf' is not a number": lambda t: format_csv(replace_first_cell(t, "wage", "inf")),
    "'0kg' is not a number": lambda t: format_csv(t.assign(change=[f"{i}kg" for i in t.index])),
    "'2020-02-31' is not a date": lambda t: format_csv(
        replace_first_cell(t, "hired", "2020-02-31")
    ),
    "did you mean 'wages'": lambda t: format_csv(t.rename(columns={"wage": "wages"})),
    "into 96 groups": lambda t: format_csv(t.assign(region=t.index)),
    "only one value": lambda t: format_csv(t.assign(wage=1.5)),
    "no column is left": lambda t: format_csv(t[["region", "wage"]]),
}


@pytest.mark.parametrize(("message", "serialise"), INVALID_FILES.items(), ids=INVALID_FILES)
def test_load_with_invalid_file_raises_with_cause(load, wages, message, serialise):
    with pytest.raises(ValueError, match=message):
        load(serialise(wages))


def test_load_with_file_options_overrides_inferred_layout(load, wages):
    assert_matches_wages(
        load(format_csv(wages).encode("utf-16"), FileOptions(encoding="utf-16")), wages
    )
    assert_matches_wages(
        load(format_csv(wages, header=False), FileOptions(names=list(wages))), wages
    )
    assert_matches_wages(
        load(format_csv(wages, sep=" ") + "cut", FileOptions(separator=" ", skip_rows=[98])), wages
    )
    numbered = load(
        format_csv(wages, header=False), FileOptions(header_row=0), target="6", group=["1"]
    )
    np.testing.assert_array_equal(numbered.target, wages.wage)


def test_load_with_ambiguous_numbers_or_dates_requires_option(load, wages):
    table = wages.assign(change=["1,234", "987"] * 48, wage=wages.wage.round().astype(int))
    with pytest.raises(ValueError, match=r"row 2: '1,234'.*--decimal"):
        load(table)
    assert load(table, parse_options=ParseOptions(decimal=".")).features.change[0] == 1234
    assert load(table, parse_options=ParseOptions(decimal=",")).features.change[0] == 1.234
    assert load(table.assign(wage=wages.wage)).features.change[0] == 1234

    table = wages.assign(hired=["01/02/1970", "01/01/1970"] * 48)
    with pytest.raises(ValueError, match="--dates"):
        load(table)
    assert load(table, parse_options=ParseOptions(day_first=True)).features.hired[0] == 31
    assert load(table, parse_options=ParseOptions(day_first=False)).features.hired[0] == 1


@pytest.mark.parametrize("mark", ["?", "", "NA", "n/a", "-", "-999.0"])
def test_load_with_missing_marker_keeps_column_numeric(load, wages, mark):
    dataset = load(
        replace_first_cell(wages, "change", mark), parse_options=ParseOptions(missing=["-999"])
    )
    np.testing.assert_array_equal(dataset.features.change, [np.nan, *wages.change[1:]])
    assert np.isfinite(make_encoder(dataset.features).fit_transform(dataset.features)).all()


def test_load_with_unusable_rows_drops_and_reports_them(load, wages):
    wages.loc[0, "wage"], wages.loc[1, "region"], wages.loc[2:4, "region"] = np.nan, "?", "Moon"
    dataset = load(wages)
    np.testing.assert_array_equal(dataset.target, wages.wage[5:])
    for note in ("no target: 1, from row 2", "no group: 1, from row 3", "3 ('Moon')"):
        assert note in " ".join(dataset.notes)


@pytest.mark.parametrize("others", [("Asia", "EU"), ("DE", "NO")])
def test_load_with_na_among_codes_reads_group_label(load, wages, others):
    table = wages.assign(region=["NA", *others] * 32)
    dataset = load(table)
    assert set(dataset.group_names) == {*others, "NA"}
    assert "--missing NA" in " ".join(dataset.notes)
    assert load(table, parse_options=ParseOptions(missing=["NA"])).group_names == others


@pytest.mark.parametrize("others", [("North", "South"), ("NO", "YES"), ("1", "2")])
def test_load_with_na_among_other_labels_reads_missing_group(load, wages, others):
    table = wages.assign(region=["NA", "UNK", *others] * 24)
    assert load(table, parse_options=ParseOptions(missing=["UNK"])).group_names == others


@pytest.mark.parametrize("cells", [["FALSE", "TRUE", "NA"], ["NO", "YES", "NA"], ["0", "1", "."]])
def test_load_with_missing_target_adds_no_class(load, wages, cells):
    dataset = load(wages.assign(wage=cells * 32))
    assert dataset.class_names == tuple(cells[:2])
    assert len(dataset.target) == 64


def test_load_with_names_keeps_first_data_row(load, wages):
    table = wages.drop(columns=["school", "change"]).assign(firm="Acme")
    for header in (False, True):
        dataset = load(format_csv(table, header=header), FileOptions(names=list(table)))
        np.testing.assert_array_equal(dataset.target, wages.wage)
        assert ("--no-header" in " ".join(dataset.notes)) == header


def test_load_with_year_9999_returns_days(load, wages):
    table = replace_first_cell(wages.astype({"hired": str}), "hired", "9999-12-31")
    assert load(table).features.hired[0] == np.datetime64("9999-12-31").astype(int)


def test_read_table_with_parquet_applies_skip_rows_and_drop(wages, tmp_path):
    replace_first_cell(wages, "change", np.inf).assign(blob=b"\xff").to_parquet(
        tmp_path / "w.parquet"
    )
    table = read_table(tmp_path / "w.parquet", FileOptions(skip_rows=[1]))
    with pytest.raises(ValueError, match="--drop 'blob'"):
        prepare_dataset(table, ColumnRoles("wage", ["region"]), ParseOptions())
    assert_matches_wages(
        prepare_dataset(table, ColumnRoles("wage", ["region"], drop=["blob"]), ParseOptions()),
        wages[1:],
    )


def test_load_infers_task_from_target_unless_overridden(load, wages):
    coded = wages.assign(wage=[1, 2, 10] * 32)
    assert load(coded).class_names == ("1", "2", "10")
    assert load(coded, task="regression").class_names == ()
    np.testing.assert_allclose(load(wages, log_target=True).target, np.log(wages.wage))


def test_load_with_identifiers_excludes_them_unless_categorical(load, wages):
    table = wages.assign(name=[f"worker {i}" for i in wages.index], staff_id=wages.index**2)
    assert_matches_wages(load(table), wages)
    features = load(table, categorical=["name"]).features[["name"]]
    assert make_encoder(features).fit_transform(features).shape == (96, 30)


def test_load_with_oversized_table_raises(load, wages, monkeypatch):
    with pytest.raises(ValueError, match="4,000 coefficients"):
        check_encoded_size(pd.DataFrame(np.eye(200)), class_count=20)
    monkeypatch.setattr(table_module, "MAX_CELLS", 100)
    with pytest.raises(ValueError, match="over the limit"):
        load(wages)
