"""Concatenate an experiment's shards and evaluate its checks."""

import sys

from shiftproof.replication import registry, runner, storage

experiment_id, outcome_path, entry_path, *shard_paths = sys.argv[1:]
experiment = registry.load_experiment(experiment_id)
outcome = runner.build_outcome(experiment, [storage.load_pickle(path) for path in shard_paths])
storage.save_pickle(outcome, outcome_path)
storage.save_json(runner.evaluate_checks(experiment, outcome), entry_path)
