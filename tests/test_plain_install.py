"""Without the extra "workflow", the library imports and the commands say what is missing."""

import subprocess
import sys
from pathlib import Path

from shiftproof.cli import main

SCRIPT_WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["snakemake", "pandas", "matplotlib", "seaborn", "pyarrow"]))
from shiftproof import *
from shiftproof.cli import main
assert main(["replicate", "out"]) == 2
assert main(["compare", "table.csv", "--target", "y", "--group", "g", "--out", "out"]) == 2
"""


def test_commands_without_workflow_extra_name_it(tmp_path):
    source = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1] / 'src')!r})"
    command = [sys.executable, "-c", source + SCRIPT_WITHOUT_EXTRAS]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stderr.count('needs the extra "workflow"') == 2
    assert list(tmp_path.iterdir()) == []


def test_replicate_refuses_directory_with_foreign_figures(tmp_path, capsys):
    (tmp_path / "figures").mkdir()
    assert main(["replicate", str(tmp_path)]) == 2
    assert "already has figures/" in capsys.readouterr().err
