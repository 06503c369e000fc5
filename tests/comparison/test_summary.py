from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from shiftproof.comparison.summary import HeldOut, summarise_methods, tabulate_groups

NOISE = np.random.default_rng(0).normal(0, 0.01, size=(4, 8, 2))
NOISE -= NOISE.mean(axis=1, keepdims=True)
HELD_OUT = HeldOut(
    risks={
        ("linear", "ERM"): NOISE[0] + [1, 5],
        ("linear", "MRO"): NOISE[1] + [2, 4],
        ("boosted", "ERM"): NOISE[2] + [0.25, 6],
    },
    references={("linear", "own"): NOISE[3] + [0.5, 4.5]},
    rows=np.tile([30, 10], (8, 1)),
    unconverged=np.zeros(8),
)


def test_tabulate_groups_uses_best_candidate_of_same_or_simpler_model_as_baseline():
    groups = tabulate_groups(HELD_OUT, ["a", "b"])
    np.testing.assert_allclose(groups.regret, [0.5, 1, 1.5, 0, 0, 2], atol=1e-12)
    assert list(groups.rows[:2]) == [120, 40]
    levels = summarise_methods(HELD_OUT)[["mean_risk", "worst_risk", "worst_regret"]]
    np.testing.assert_allclose(levels, [[2, 5, 1], [2.5, 4, 1.5], [1.6875, 6, 2]])


def test_tabulate_groups_with_overfitted_reference_excludes_it_from_baseline():
    overfitted = replace(HELD_OUT, references={("linear", "own"): NOISE[3] + 100})
    np.testing.assert_allclose(tabulate_groups(overfitted, ["a", "b"]).regret[:4], [0, 1, 1, 0])


@pytest.mark.parametrize(("measure", "weights"), [("mean", [0.75, 0.25]), ("worst", [0, 1])])
def test_summarise_methods_interval_equals_nadeau_bengio_interval(measure, weights):
    changes = (HELD_OUT.risks["linear", "MRO"] - HELD_OUT.risks["linear", "ERM"]) @ weights
    error = np.sqrt((1 / 8 + 1 / 3) * changes.var(ddof=1))
    row = summarise_methods(HELD_OUT).loc["linear", "MRO"]
    interval = row[f"{measure}_risk_change_low"], row[f"{measure}_risk_change_high"]
    np.testing.assert_allclose(interval, stats.t.interval(0.95, 7, changes.mean(), error))
