"""The Snakefile, run on a project with one trivial claim."""

import os
import sys
from pathlib import Path

from workflow.projects import SPECIAL_NAME, create_minimal_project, run_workflow


def test_figure_of_failed_claim_names_the_check_in_special_path_with_user_settings(tmp_path):
    project = create_minimal_project(tmp_path / SPECIAL_NAME, expected_sum=3)
    (project / "environment").symlink_to(sys.prefix)
    python = project / "environment" / Path(sys.executable).relative_to(sys.prefix)
    (project / "matplotlibrc").write_text("text.usetex: True\ntext.latex.preamble: \\undefined\n")
    # Permissions do not stop root, but nobody can create a directory below a regular file.
    (tmp_path / "file").touch()
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "file/x"))
    environment["MPLBACKEND"] = "not-installed"
    options = {"command": [python, "-m", "snakemake"], "env": environment}
    output = run_workflow(project, "figures/sum.png", expect_success=False, **options)
    assert "mro.sum: the sum: measured 2" in output
    assert list(project.glob("figures/*")) == []
    assert (project / "results/failed/sum.png").read_bytes().startswith(b"\x89PNG")
