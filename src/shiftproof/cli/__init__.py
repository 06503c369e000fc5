"""The `shiftproof` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from shiftproof.cli import compare, replicate

USAGE_ERROR_STATUS = 2
# The shell convention: 128 plus the number of SIGINT.
INTERRUPTED_STATUS = 130
COMMANDS = {
    "compare": (compare, "compare robust methods on the groups of a table"),
    "replicate": (replicate, "run the whole replication into a directory"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="shiftproof", description="Learning under shift.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    args = parser.parse_args(arguments)
    # The commands only write files, and matplotlib fails to import with an unknown backend.
    os.environ["MPLBACKEND"] = "agg"
    try:
        return int(COMMANDS[args.command][0].run_command(args))
    except ModuleNotFoundError as error:
        message = (
            f'{error.name} is missing. This command needs the extra "workflow": '
            'run pip install ".[workflow]" in a clone of shiftproof.'
        )
    except (ValueError, OSError) as error:
        message = str(error)
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    print(f"shiftproof {args.command}: error: {message}", file=sys.stderr)
    return USAGE_ERROR_STATUS
