"""Exit with an error that names every failed check in the given entries."""

import sys

from shiftproof.replication import runner, storage

if message := runner.format_failure_report(map(storage.load_json, sys.argv[1:])):
    sys.exit(message)
