"""Start Snakemake so that it resumes a killed run and leaves a live run untouched.

Snakemake's own locks are files that outlive a killed process, so they do not tell whether a run
is live. Every process that parses the Snakefile therefore holds a shared `flock`, which the kernel
releases when the process ends. An exclusive `flock` on that file proves that no run is live.

`python -m shiftproof.replication.launcher ARGUMENT...` takes Snakemake's arguments.
"""

import argparse
import fcntl
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# Both paths are relative to the workflow's working directory.
STATE_DIRECTORY = Path(".snakemake", "shiftproof")
LOCK_PATH = STATE_DIRECTORY / "running"
SNAKEMAKE_COMMAND = (sys.executable, "-m", "snakemake")


def acquire_run_lock(working_directory: Path) -> None:
    """Mark this process as a live run in `working_directory` until it exits."""
    (working_directory / STATE_DIRECTORY).mkdir(parents=True, exist_ok=True)
    descriptor = os.open(working_directory / LOCK_PATH, os.O_RDWR | os.O_CREAT, 0o666)
    # On a file system without flock the exclusive lock fails too, so nothing is ever unlocked.
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_SH)


def remove_stale_locks(working_directory: Path) -> bool:
    """Run `snakemake --unlock` if all earlier runs have ended, and return whether it ran."""
    if not (working_directory / LOCK_PATH).exists():
        return False
    with (working_directory / LOCK_PATH).open("a") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        # The project's Snakefile would wait for the lock held here; an empty one also parses
        # faster. A run that starts meanwhile waits in `acquire_run_lock`.
        empty_snakefile = working_directory / STATE_DIRECTORY / "empty.smk"
        empty_snakefile.touch()
        options = ["--snakefile", str(empty_snakefile), "--directory", str(working_directory)]
        options += ["--unlock", "--profile", "none", "--workflow-profile", "none"]
        environment = os.environ | {"XDG_CACHE_HOME": str(working_directory / STATE_DIRECTORY)}
        result = subprocess.run(
            [*SNAKEMAKE_COMMAND, *options], env=environment, capture_output=True, text=True
        )
    if result.returncode != 0:
        print(f"snakemake --unlock failed:\n{result.stderr}", file=sys.stderr)
    return result.returncode == 0


def prepare_command(arguments: Sequence[str]) -> list[str]:
    """Remove stale locks, and return the command that runs Snakemake with `arguments`."""
    parser = argparse.ArgumentParser(prog="snakemake", add_help=False)
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    working_directory = parser.parse_known_args(arguments)[0].directory.resolve()
    # While a run is live, an incomplete output may be one that it is still writing.
    resume_options = ["--rerun-incomplete"] if remove_stale_locks(working_directory) else []
    return [*SNAKEMAKE_COMMAND, *resume_options, *arguments]


if __name__ == "__main__":
    os.execv(sys.executable, prepare_command(sys.argv[1:]))
