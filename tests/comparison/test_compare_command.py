import errno
import os
import tempfile
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pandas as pd
import pytest

from shiftproof.cli import main
from shiftproof.comparison import study
from shiftproof.plots import comparison

NAMES = {"North": r"$5 to $\x", "South": "=1+1", "East Coast": "東"}


@pytest.fixture
def compare(wages, tmp_path):
    wages.assign(region=wages.region.map(NAMES)).to_csv(tmp_path / "wages.csv", index=False)
    fixed = ["compare", str(tmp_path / "wages.csv"), "--out", str(tmp_path / "out")]
    small = ["--group", "region", "--linear-only", "--repeats", "1", "--jobs", "1"]
    return lambda *options: main([*fixed, *small, "--target", "wage", *options])


def test_compare_is_reproducible_and_replaces_results_only_with_overwrite(
    compare, tmp_path, capsys
):
    assert compare() == 0
    printed = capsys.readouterr()
    assert "Task: regression" in printed.out
    assert "worst-group regret" in printed.out
    assert "4 of 4 splits" in printed.err
    written = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert set(written) == {"summary.csv", "groups.csv", "groups.png", "report.txt"}
    assert set(pd.read_csv(tmp_path / "out/groups.csv").group) == {r"$5 to $\x", "'=1+1", "東"}
    # One group of three earns 400 more, so ERM errs by 2/3 of that there, and a minimax fit by 1/2.
    regrets = pd.read_csv(tmp_path / "out/summary.csv", index_col="method").worst_regret
    np.testing.assert_allclose(regrets[["ERM", "MRO"]], [267**2, 200**2], rtol=0.25)

    assert compare("--seed", "1") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert compare("--overwrite") == 0
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == written


def test_compare_with_write_error_leaves_no_output_directory(compare, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(comparison, "save_groups", raise_disk_full)
    assert compare("--target", "sector") == 2
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("redirect", [redirect_stdout, redirect_stderr])
def test_compare_with_closed_pipe_writes_results(compare, tmp_path, redirect):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, redirect(pipe):
        assert compare() == 0
    assert (tmp_path / "out/summary.csv").exists()


def test_compare_with_misspelt_column_suggests_closest_name(compare, capsys):
    assert compare("--target", "wgae") == 2
    assert "did you mean 'wage'?" in capsys.readouterr().err


@pytest.fixture
def forbid_fitting(monkeypatch):
    monkeypatch.setattr(study, "run_study", lambda *_: pytest.fail("run_study was called"))


@pytest.mark.usefixtures("forbid_fitting")
@pytest.mark.parametrize("relative_path", ["wages.csv/out", "new/" + "x" * 300])
def test_compare_with_invalid_output_path_fails_before_fitting(
    compare, tmp_path, capsys, relative_path
):
    assert compare("--out", str(tmp_path / relative_path)) == 2
    assert "is not writable" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["wages.csv"]


@pytest.mark.usefixtures("forbid_fitting")
def test_compare_with_read_only_output_directory_fails_before_fitting(
    compare, tmp_path, capsys, monkeypatch
):
    def raise_read_only(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    # Permission bits would not stop the root user, so the failure is injected.
    monkeypatch.setattr(tempfile, "mkdtemp", raise_read_only)
    (tmp_path / "out").mkdir()
    assert compare() == 2
    assert "is not writable: Read-only file system" in capsys.readouterr().err
    assert list((tmp_path / "out").iterdir()) == []


def test_compare_with_invalid_input_leaves_no_parent_directories(compare, tmp_path):
    assert compare("--out", str(tmp_path / "a/b/c"), "--target", "absent") == 2
    assert not (tmp_path / "a").exists()


def test_compare_passes_layout_options_to_reader(compare, wages, tmp_path, capsys):
    wages.loc[3, "sector"] = '"big bolt'
    wages.assign(empty="").to_csv(tmp_path / "wages.csv", sep="\t", quoting=3, index_label=False)
    assert compare() == 2
    assert "line 5: a quotation mark" in capsys.readouterr().err
    assert compare("--quotes", "literal", "--row-labels") == 0
    rows = pd.read_csv(tmp_path / "out/groups.csv").groupby("group").rows.first()
    assert rows.to_dict() == wages.region.value_counts().to_dict()
