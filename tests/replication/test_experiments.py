"""Every experiment, at its quick size."""

import pytest

from shiftproof.replication import registry, runner


@pytest.mark.parametrize("experiment_id", registry.list_experiment_ids())
def test_experiment_at_quick_size_has_no_failed_check(experiment_id):
    experiment = registry.load_experiment(experiment_id)
    entry = runner.evaluate_checks(
        experiment, runner.run_experiment(experiment, seed=0, quick=True)
    )
    assert entry["checks"]
    assert runner.list_failures(entry) == []
