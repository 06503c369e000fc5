"""Draw one shard's sample."""

import sys

from shiftproof.replication import registry, runner, storage

experiment_id, seed, shard, sample_path = sys.argv[1:]
sample = runner.simulate_shard(registry.load_experiment(experiment_id), int(seed), int(shard))
storage.save_pickle(sample, sample_path)
