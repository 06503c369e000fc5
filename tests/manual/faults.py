"""Inject faults into the workflow, in a copy of the project. It takes a few minutes.

workflow/run pytest -n0 tests/manual/faults.py
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from workflow.projects import (
    LAUNCHER,
    ROOT,
    SPECIAL_NAME,
    copy_project,
    create_minimal_project,
    run_workflow,
    start_workflow,
    wait_until,
)

TARGETS = ["figures/algorithms.png", "results/checks/mro.thm2.json"]
SHARDED_ARGUMENTS = [*TARGETS, "--config", "shards=2"]
TWO_CLAIMS = ("prop11", "prop12")
REPLICATE = [sys.executable, "-c", "from shiftproof.cli import main; raise SystemExit(main())"]


def read_outputs(project):
    paths = [*project.glob("results/checks/*.json"), *project.glob("figures/[!.]*")]
    assert paths
    return {path.name: path.read_bytes() for path in paths}


def replace_in_file(path, old="\n", new="\n\n"):
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def completed_project(tmp_path_factory):
    project = copy_project(tmp_path_factory.mktemp("a name with spaces"))
    run_workflow(project, *SHARDED_ARGUMENTS, cores="1")
    return project


@pytest.mark.parametrize("command", [LAUNCHER, [*REPLICATE, "replicate", "output"]])
def test_killed_run_resumes_to_the_same_bytes_on_more_cores(completed_project, tmp_path, command):
    project = copy_project(tmp_path / SPECIAL_NAME)
    output_directory = project if command is LAUNCHER else project / "output"
    options = {"command": command, "env": os.environ | {"PYTHONPATH": str(project / "src")}}
    process = start_workflow(project, *SHARDED_ARGUMENTS, start_new_session=True, **options)
    wait_until(lambda: any(output_directory.glob("results/fits/*/*.pickle")), process)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert any((output_directory / ".snakemake/locks").iterdir())
    run_workflow(project, *SHARDED_ARGUMENTS, **options)
    assert read_outputs(output_directory) == read_outputs(completed_project)


def test_source_edit_reruns_only_dependent_jobs(completed_project):
    assert "Nothing to be done" in run_workflow(completed_project, *SHARDED_ARGUMENTS)
    replace_in_file(completed_project / "src/shiftproof/plots/algorithms.py")
    dry_run_output = run_workflow(completed_project, *SHARDED_ARGUMENTS, "--dry-run")
    assert "rule plot:" in dry_run_output
    assert "rule simulate:" not in dry_run_output
    replace_in_file(completed_project / "src/shiftproof/minimax/games.py")
    dry_run_output = run_workflow(completed_project, *SHARDED_ARGUMENTS, "--dry-run")
    assert "results/fits/mro.prop11" in dry_run_output
    assert "results/fits/mro.thm2" not in dry_run_output


def test_failed_check_fails_the_run_and_is_recorded(tmp_path):
    project = copy_project(tmp_path, TWO_CLAIMS)
    replace_in_file(
        project / "src/shiftproof/replication/mro/prop12.py", "Fraction(1, 10)", "Fraction(1, 9)"
    )
    assert "mro.prop12: least excess weighted risk" in run_workflow(project, expect_success=False)
    verdicts = json.loads((project / "results/verdicts.json").read_text())
    assert [entry["verdict"] for entry in verdicts] == ["refuted", "failed"]


def test_figure_of_claim_that_starts_to_fail_fails_on_every_call(tmp_path):
    project = create_minimal_project(tmp_path)
    run_workflow(project, "figures/sum.png")
    replace_in_file(project / "src/shiftproof/replication/mro/sum.py", "1 + 1", "1 + 2")
    for target in ("figures/sum.png", "figures/sum.png", "figures/sum.pdf"):
        assert "mro.sum: the sum: measured 3" in run_workflow(project, target, expect_success=False)


def test_run_without_latex_builds_all_but_the_article(tmp_path):
    project = copy_project(tmp_path, TWO_CLAIMS)
    (tmp_path / "bin").mkdir()
    for program in ("bash", "which"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{tmp_path / 'bin'}"}
    assert "needs LaTeX" in run_workflow(project, env=environment)
    assert (project / "figures/algorithms.pdf").exists()
    assert "needs LaTeX" in run_workflow(project, "paper", env=environment, expect_success=False)


def test_project_path_with_braces_is_refused(tmp_path):
    project = create_minimal_project(tmp_path / "{name}")
    assert "reads the braces" in run_workflow(project, "--dry-run", expect_success=False)


def test_misspelt_setting_is_named_in_the_error(completed_project):
    assert "sead" in run_workflow(completed_project, "--config", "sead=1", expect_success=False)


def test_article_with_user_latexmkrc_has_the_same_bytes(tmp_path):
    project = create_minimal_project(tmp_path / SPECIAL_NAME)
    (project / "paper/main.tex").write_text(
        r"\documentclass{article}\begin{document}Text\end{document}"
    )
    run_workflow(project, "paper")
    expected_bytes = (project / "paper/main.pdf").read_bytes()
    (project / "paper/main.pdf").unlink()
    (tmp_path / ".latexmkrc").write_text(
        "$pdf_mode = 5; $pdflatex = 'false'; $out_dir = 'build'; $aux_dir = 'aux';\n"
        "$preview_mode = 1; $pdf_previewer = 'false';\n"
    )
    run_workflow(project, "paper", env=os.environ | {"HOME": str(tmp_path)})
    assert (project / "paper/main.pdf").read_bytes() == expected_bytes


def test_pip_install_with_user_configuration_installs_into_the_environment(tmp_path):
    with zipfile.ZipFile(tmp_path / "example-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("example.py", "")
        wheel.writestr("example-1.dist-info/RECORD", "")
        wheel.writestr("example-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(
            "example-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: example\nVersion: 1\n"
        )
    (tmp_path / "pip.conf").write_text(
        f"[global]\nno-index = true\nfind-links = {tmp_path}\n"
        f"[install]\nuser = true\nrequire-hashes = true\ntarget = {tmp_path / 'target'}\n"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    environment |= {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_PREFIX": str(tmp_path)}
    venv.create(tmp_path / SPECIAL_NAME, with_pip=True, symlinks=True)
    command = [tmp_path / SPECIAL_NAME / "bin/python", ROOT / "workflow/scripts/pip_install.py"]
    subprocess.run([*command, "example"], env=environment, check=True)
    assert any((tmp_path / SPECIAL_NAME).glob("lib/*/site-packages/example.py"))
