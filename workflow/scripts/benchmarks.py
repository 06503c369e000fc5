"""Write the benchmark figure and tables."""

import sys
from pathlib import Path

from shiftproof.plots import benchmarks, style
from shiftproof.replication import storage

figure_path, table_path, *suite_paths = sys.argv[1:]
suites = {Path(path).stem: storage.load_json(path) for path in suite_paths}
with storage.write_atomically(figure_path) as temporary_path:
    style.save_figure(benchmarks.draw(suites), temporary_path)
storage.save_text(benchmarks.format_tables(suites), table_path)
