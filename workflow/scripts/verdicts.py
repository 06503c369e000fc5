"""Collect the experiments' entries into one JSON list."""

import sys

from shiftproof.replication import storage

output_path, *entry_paths = sys.argv[1:]
storage.save_json([storage.load_json(path) for path in entry_paths], output_path)
