"""Statistics, checks, seeding, storage and LaTeX formatting of the replication."""

import doctest
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy.stats import binomtest

from shiftproof.replication import checks, experiment, latex, registry, runner, statistics, storage
from shiftproof.replication.checks import at_least, at_most, close, control
from shiftproof.replication.experiment import Claim
from shiftproof.replication.sources import find_source_files

COIN_CLAIM = Claim(
    id="mro.coin",
    source="Lemma 0",
    verdict="confirmed",
    figure="coin",
    position=0,
    simulate=lambda draw: draw.rng.random(draw.repetitions),
    fit=np.square,
    repetitions=5,
    check=lambda *_: [close("true", 1, 1), control(close("false", 1, 2))],
)


@pytest.mark.parametrize("module", [checks, experiment, statistics], ids=lambda m: m.__name__)
def test_docstring_examples_print_documented_output(module):
    result = doctest.testmod(module)
    assert result.attempted > 0
    assert result.failed == 0


def test_log_slope_interval_has_nominal_coverage():
    sizes, runs = np.array([1, 4, 16]), 1000
    samples = np.random.default_rng(0).exponential(size=(runs, 400, 3)) / sizes
    intervals = np.array([statistics.log_slope(sizes, sample).interval for sample in samples])
    covered = np.mean((intervals[:, 0] <= -1) & (intervals[:, 1] >= -1))
    assert covered == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / runs))


@pytest.mark.parametrize("success_count", [0, 7, 50])
def test_proportion_interval_equals_clopper_pearson(success_count):
    interval = statistics.proportion(np.arange(50) < success_count).interval
    assert interval == pytest.approx(tuple(binomtest(success_count, 50).proportion_ci()))


def test_checks_fail_outside_tolerance_and_on_nan():
    estimate = statistics.student(1, 0.01, 1000)
    assert close("", estimate, 1.03).passed
    assert not close("", estimate, 1.06).passed
    assert not at_most("", estimate, 0.9).passed
    assert not at_least("", estimate, 1.1).passed
    assert not control(close("", estimate, 1.03)).passed
    assert not close("", np.nan, 1).passed
    assert not control(close("", np.nan, 1)).passed


def test_evaluate_checks_with_one_failed_check_returns_failed():
    outcome = runner.run_experiment(COIN_CLAIM, 0)
    assert runner.evaluate_checks(COIN_CLAIM, outcome)["verdict"] == "confirmed"
    ineffective_control = replace(
        COIN_CLAIM, check=lambda *_: [close("a", 1, 1), control(close("b", 1, 1))]
    )
    assert runner.evaluate_checks(ineffective_control, outcome)["verdict"] == "failed"
    with pytest.raises(ValueError, match="one control"):
        runner.evaluate_checks(replace(COIN_CLAIM, check=lambda *_: [close("a", 1, 1)]), outcome)


def test_simulate_shard_depends_only_on_seed_id_and_shard():
    calls = [
        (COIN_CLAIM, 0, 0),
        (COIN_CLAIM, 0, 0),
        (COIN_CLAIM, 1, 0),
        (COIN_CLAIM, 0, 1),
        (replace(COIN_CLAIM, id="x"), 0, 0),
    ]
    first, repeated, *others = (runner.simulate_shard(*call)[0] for call in calls)
    assert first == repeated
    assert len({first, *others}) == 4


def test_concatenate_shards_preserves_nested_containers():
    class Pair(NamedTuple):
        left: np.ndarray
        right: dict

    @dataclass(frozen=True)
    class Fits:
        pair: Pair

    joined = runner.concatenate_shards(
        [Fits(Pair(np.full((2, 3), k), {"a": np.full(2, k)})) for k in (0, 1)]
    )
    assert joined.pair.left.shape == (4, 3)
    assert joined.pair.right["a"].tolist() == [0, 0, 1, 1]


def test_write_atomically_leaves_no_file_when_interrupted(tmp_path):
    with (
        pytest.raises(KeyboardInterrupt),
        storage.write_atomically(tmp_path / "out") as temporary_path,
    ):
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_find_source_files_of_experiments_includes_solvers_and_no_plots():
    assert "interior_point.py" in {
        Path(path).name for path in find_source_files(registry.get_module_name("mro.thm4"))
    }
    all_paths = find_source_files(*map(registry.get_module_name, registry.list_experiment_ids()))
    assert "plots" not in {Path(path).parent.name for path in all_paths}


def test_latex_escapes_special_characters_and_formats_numbers():
    assert latex.escape_text(r"50% a_b \input{x}") == r"50\% a\_b \textbackslash{}input\{x\}"
    assert [latex.format_number(x) for x in (-0.5, 1000, 0.99996, 2.5e-7)] == [
        "-0.500",
        "1{,}000",
        "1.00",
        r"2.5{\cdot}10^{-7}",
    ]
