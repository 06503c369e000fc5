"""Serialisers and assertions for the `wages` fixture."""

import numpy as np
import pandas as pd


def format_csv(frame, **options):
    return frame.to_csv(**{"index": False, **options})


def replace_first_cell(frame, column, value):
    return frame.assign(**{column: [value, *frame[column][1:]]})


def assert_matches_wages(dataset, wages):
    features = dataset.features.rename(columns=str.lower)
    assert list(features) == ["change", "hired", "school", "sector"]
    np.testing.assert_array_equal(dataset.target, wages.wage)
    np.testing.assert_array_equal(features[["change", "school"]], wages[["change", "school"]])
    np.testing.assert_array_equal(features.hired, (wages.hired - pd.Timestamp(0)).dt.days)
    assert list(features.sector) == list(wages.sector)
    assert [dataset.group_names[code] for code in dataset.groups] == list(wages.region)
