import numpy as np
import pandas as pd
import pytest

from shiftproof.comparison.columns import ParseOptions
from shiftproof.comparison.dataset import ColumnRoles, prepare_dataset
from shiftproof.comparison.files import read_table
from shiftproof.comparison.table import FileOptions


@pytest.fixture
def wages():
    rng, size = np.random.default_rng(0), 96
    school = rng.integers(8, 20, size)
    region = np.resize(["North", "South", "East Coast"], size)
    hired = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, size), unit="D")
    return pd.DataFrame(
        {
            "region": region,
            "hired": hired,
            "sector": rng.choice(["retail", "farm work", "mining"], size),
            "school": school,
            "change": rng.normal(size=size).round(2),
            "wage": (150 * school + 400 * (region == "North") + rng.normal(0, 90, size)).round(2),
        }
    )


@pytest.fixture
def load(tmp_path):
    """Return a function that writes a frame, text or bytes to a file and reads the dataset."""

    def load_dataset(content, file_options=None, parse_options=None, name="table.csv", **roles):
        path = tmp_path / name
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        roles = ColumnRoles(**{"target": "wage", "group": ["region"], **roles})
        table = read_table(path, file_options or FileOptions())
        return prepare_dataset(table, roles, parse_options or ParseOptions())

    return load_dataset
