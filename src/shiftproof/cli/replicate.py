"""`shiftproof replicate DIR`: run the packaged workflow with DIR as its working directory."""

import argparse
import os
import subprocess
from importlib import import_module
from pathlib import Path

from shiftproof.replication import launcher

PACKAGE_ROOT = Path(__file__).parents[1]
# A wheel contains the workflow inside the package; an editable install has it in the checkout.
PROJECT_ROOT = (
    PACKAGE_ROOT / "_project" if (PACKAGE_ROOT / "_project").is_dir() else PACKAGE_ROOT.parents[1]
)
OUTPUT_NAMES = ("results", "figures", "paper", ".snakemake")
# Snakemake, matplotlib, TeX and Python would otherwise write outside the output directory.
CACHE_VARIABLES = ("XDG_CACHE_HOME", "MPLCONFIGDIR", "TEXMFVAR", "TMPDIR", "PYTHONPYCACHEPREFIX")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="output directory; created if missing")
    parser.add_argument("snakemake", nargs=argparse.REMAINDER, help="passed on to Snakemake")


def run_command(args: argparse.Namespace) -> int:
    import_module("snakemake")
    output_directory = args.directory.resolve()
    existing_names = [name for name in OUTPUT_NAMES if (output_directory / name).exists()]
    state_directory = output_directory / launcher.STATE_DIRECTORY
    if existing_names and not state_directory.is_dir():
        raise ValueError(
            f"{output_directory} already has {existing_names[0]}/, which is not from an earlier "
            "replication and could be overwritten. Choose another directory."
        )
    state_directory.mkdir(parents=True, exist_ok=True)
    environment = os.environ | dict.fromkeys(CACHE_VARIABLES, str(state_directory))
    # PYTHONPYCACHEPREFIX hides the installed bytecode, so every job would otherwise recompile.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # Snakemake keeps the last value of an option, so the caller's --cores takes precedence.
    options = ["--cores", "all", "--snakefile", str(PROJECT_ROOT / "Snakefile")]
    # Without this option, a profiles/default in the current directory would take precedence.
    options += ["--workflow-profile", str(PROJECT_ROOT / "profiles" / "default")]
    options += ["--directory", str(output_directory), *args.snakemake]
    return subprocess.run(launcher.prepare_command(options), env=environment).returncode
