"""Copies of the project, and Snakemake processes, for the tests of the workflow."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
SPECIAL_NAME = "Ann's Projects (old) & [new]"
SNAKEMAKE = [sys.executable, "-m", "snakemake"]
LAUNCHER = [sys.executable, "-m", "shiftproof.replication.launcher"]
TIMEOUT_SECONDS = 120

CLAIM_SOURCE = """
from shiftproof.replication.checks import close, control
from shiftproof.replication.experiment import Claim

def check(fits, population):
    return [close("the sum", population, {expected_sum}), control(close("control", population, 0))]

EXPERIMENT = Claim(
    id="mro.sum", source="Lemma 0", verdict="confirmed", figure="sum", position=0,
    population=lambda: 1 + 1, check=check,
)
"""
PLOT_SOURCE = """
from shiftproof.plots.style import panels

TITLE = CAPTION = "A sum"

def draw(outcomes):
    figure, (ax,) = panels(1, 1)
    ax.plot([0, outcomes["mro.sum"].population])
    return figure
"""


def copy_project(destination, claim_names=None):
    """Copy the project with all its experiments, or only those in `claim_names`."""
    ignore = shutil.ignore_patterns("__pycache__", "main.pdf")
    for name in ("src", "workflow", "paper", "profiles"):
        shutil.copytree(ROOT / name, destination / name, ignore=ignore)
    shutil.copy(ROOT / "Snakefile", destination)
    for path in destination.glob("src/shiftproof/replication/*/[!_]*.py"):
        if claim_names is not None and path.stem not in claim_names:
            path.unlink()
    return destination


def create_minimal_project(destination, expected_sum=2):
    """Copy the project with a single claim, that 1 + 1 equals `expected_sum`."""
    package = copy_project(destination, claim_names=()) / "src/shiftproof"
    (package / "replication/mro/sum.py").write_text(CLAIM_SOURCE.format(expected_sum=expected_sum))
    (package / "plots/sum.py").write_text(PLOT_SOURCE)
    return destination


def start_workflow(project, *arguments, command=SNAKEMAKE, cores="all", **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    full_command = [*command, *arguments, "--cores", cores]
    return subprocess.Popen(full_command, cwd=project, **pipes, **options)


def run_workflow(project, *arguments, expect_success=True, **options):
    process = start_workflow(project, *arguments, **options)
    output = process.communicate()[0]
    assert (process.returncode == 0) == expect_success, output
    return output


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.05)
