"""The launcher resumes a killed run and leaves a live run untouched."""

import os
import signal

import pytest
from workflow.projects import LAUNCHER, ROOT, run_workflow, start_workflow, wait_until

from shiftproof.replication import launcher

SNAKEFILE = """
from pathlib import Path
from shiftproof.replication import launcher

launcher.acquire_run_lock(Path.cwd())

rule write:
    output: "output"
    shell: "echo start >>output; until [ -e release ]; do sleep 0.05; done; echo end >>output"
"""


@pytest.fixture
def live_run(tmp_path, monkeypatch):
    """A plain Snakemake run whose job has written half of its output."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"))
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    process = start_workflow(tmp_path, start_new_session=True)
    try:
        wait_until((tmp_path / "output").exists, process)
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


def test_launcher_during_live_run_is_refused_and_the_run_completes(live_run, tmp_path):
    assert "--rerun-incomplete" not in launcher.prepare_command(["--directory", str(tmp_path)])
    output = run_workflow(tmp_path, "--rerun-incomplete", command=LAUNCHER, expect_success=False)
    assert "cannot be locked" in output
    (tmp_path / "release").touch()
    live_run.communicate()
    assert live_run.returncode == 0
    assert (tmp_path / "output").read_text() == "start\nend\n"


def test_launcher_after_kill_with_stray_marker_redoes_the_incomplete_job(live_run, tmp_path):
    os.killpg(live_run.pid, signal.SIGKILL)
    live_run.communicate()
    for name in (".DS_Store", "stray"):
        (tmp_path / ".snakemake/incomplete" / name).touch()
    (tmp_path / "release").touch()
    run_workflow(tmp_path, command=LAUNCHER)
    assert (tmp_path / "output").read_text() == "start\nend\n"
