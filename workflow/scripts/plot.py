"""Draw one figure, and exit with an error if a check of one of its experiments failed."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from shiftproof.plots import style
from shiftproof.replication import runner, storage

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name")
for option in ("--outputs", "--outcomes", "--entries"):
    parser.add_argument(option, nargs="+", required=True)
args = parser.parse_args()

plot = import_module(f"shiftproof.plots.{args.name}")
outcomes = storage.load_pickles_by_stem(args.outcomes)
diagnostic_path = Path("results", "failed", f"{args.name}.png")
diagnostic_path.unlink(missing_ok=True)

if message := runner.format_failure_report(map(storage.load_json, args.entries)):
    # Report first: the values that failed a check may also make the drawing raise.
    print(message, file=sys.stderr)
    diagnostic_path.parent.mkdir(exist_ok=True)
    style.save_figure(plot.draw(outcomes), diagnostic_path)
    sys.exit(f"The figure was written to {diagnostic_path} instead of figures/.")

figure = plot.draw(outcomes)
for output_path in args.outputs:
    with storage.write_atomically(output_path) as temporary_path:
        style.save_figure(figure, temporary_path)
