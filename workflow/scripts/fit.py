"""Fit the estimators to one shard's sample."""

import sys

from shiftproof.replication import registry, storage

experiment_id, sample_path, fits_path = sys.argv[1:]
fits = registry.load_experiment(experiment_id).fit(storage.load_pickle(sample_path))
storage.save_pickle(fits, fits_path)
