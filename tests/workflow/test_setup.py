"""How workflow/run creates its environment."""

import os
import runpy
import shutil
import subprocess

import pytest
from workflow.projects import ROOT, SPECIAL_NAME

PIP_INSTALL_SCRIPT = str(ROOT / "workflow/scripts/pip_install.py")
# Like the real `python -m venv`, the mock keeps an interpreter that is already in the directory.
MOCK_INTERPRETER = """#!/bin/sh
case $1 in
-c) ;;
-m) mkdir -p "$3/bin" && { [ -e "$3/bin/python" ] || cp "$0" "$3/bin/python"; } ;;
--version) echo NAME ;;
*) [ NAME != broken ] ;;
esac
"""


@pytest.fixture
def project(tmp_path):
    project = tmp_path / SPECIAL_NAME
    shutil.copytree(ROOT / "workflow", project / "workflow")
    (project / "pyproject.toml").touch()
    return project


def get_interpreter_name(project, interpreter_name):
    """Run workflow/run with a mock in PYTHON, and return the name of the environment's one."""
    interpreter = project / interpreter_name
    interpreter.write_text(MOCK_INTERPRETER.replace("NAME", interpreter_name))
    interpreter.chmod(0o755)
    result = subprocess.run(
        ["workflow/run", "python", "--version"],
        cwd=project,
        env=os.environ | {"PYTHON": str(interpreter), "CDPATH": "."},
        capture_output=True,
        text=True,
    )
    return result.stdout.strip() if result.returncode == 0 else None


def test_run_after_failed_setup_uses_the_new_interpreter(project):
    assert get_interpreter_name(project, "broken") is None
    assert get_interpreter_name(project, "first") == "first"
    assert get_interpreter_name(project, "second") == "first"


@pytest.mark.parametrize("file_name", ["pyvenv.cfg", "installed"])
def test_run_with_foreign_venv_leaves_it_unchanged(project, file_name):
    user_file = project / ".venv" / file_name
    user_file.parent.mkdir()
    user_file.write_text("user data")
    assert get_interpreter_name(project, "first") == "first"
    (project / "pyproject.toml").write_text("# changed")
    assert get_interpreter_name(project, "second") == "second"
    assert list(user_file.parent.iterdir()) == [user_file]
    assert user_file.read_text() == "user data"


def test_is_cache_writable_is_false_below_a_regular_file(tmp_path):
    pytest.importorskip("pip")
    is_cache_writable = runpy.run_path(PIP_INSTALL_SCRIPT)["is_cache_writable"]
    (tmp_path / "file").touch()
    assert not is_cache_writable({"PIP_CACHE_DIR": str(tmp_path / "file/cache")})
    assert is_cache_writable({"PIP_CACHE_DIR": str(tmp_path / "cache")})


def test_read_download_settings_keeps_index_and_certificate_only(tmp_path, monkeypatch):
    pytest.importorskip("pip")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    (tmp_path / "pip.conf").write_text(
        "[global]\nquiet = 1\nindex-url = file:///global\ncert = /file.pem\ntarget = /target\n"
        "[install]\nindex-url = file:///install\nuser = true\nrequire-hashes = true\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_CERT", "/variable.pem")
    settings = runpy.run_path(PIP_INSTALL_SCRIPT)["read_download_settings"]()
    assert settings["PIP_INDEX_URL"] == "file:///install"
    assert settings["PIP_CERT"] == "/variable.pem"
    assert not {"PIP_TARGET", "PIP_USER", "PIP_REQUIRE_HASHES"} & set(settings)
