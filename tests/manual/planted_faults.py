"""Plant plausible faults in a copy of the project, one at a time, and show that pytest finds each.

workflow/run python tests/manual/planted_faults.py [NAME_SUBSTRING ...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from planted import FAULTS
from planted.fault import PACKAGE

ROOT = Path(__file__).parents[2]
COPIED = (
    *("src", "tests", "docs", "paper", "profiles", "workflow"),
    *("pyproject.toml", "README.md", "Snakefile"),
)
# A fault that makes a solver loop forever does not count as caught.
TIMEOUT = 900


def run_tests(copy_root, *arguments):
    """Return whether all passed, and the test that failed. An error is not a failure."""
    report = copy_root / "report.xml"
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "pytest", "-x", "-n0", f"--junitxml={report}", *arguments]
    # Cached bytecode would be stale after an edit that keeps a file's size and mtime second.
    environment = os.environ | {
        "PYTHONPATH": str(copy_root / "src"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    try:
        process = subprocess.run(
            command, cwd=copy_root, env=environment, capture_output=True, timeout=TIMEOUT
        )
    except subprocess.TimeoutExpired:
        return False, None
    failed = ElementTree.parse(report).find(".//testcase[failure]") if report.exists() else None
    return process.returncode == 0, None if failed is None else failed.get("name")


def find_failing_test(copy_root, fault):
    """Return the name of a test that fails with the fault and passes without it, or None."""
    path, test_path = copy_root / PACKAGE / fault.file, f"tests/{fault.test_file}"
    original = path.read_text()
    path.write_text(fault.apply_to(copy_root))
    survived, failed = run_tests(copy_root, test_path)
    if survived:
        _, failed = run_tests(copy_root, "--cache-clear", f"--ignore={test_path}")
    path.write_text(original)
    # Only the faults' own test files are known to pass without a fault.
    if survived and failed and not run_tests(copy_root, "--last-failed")[0]:
        return None
    return failed


def main(substrings):
    faults = [
        fault
        for fault in FAULTS
        if not substrings or any(substring in fault.name for substring in substrings)
    ]
    if not faults:
        sys.exit("No fault's name contains any of the given substrings.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy_root = Path(temporary_directory)
        for name in COPIED:
            if (ROOT / name).is_dir():
                shutil.copytree(
                    ROOT / name, copy_root / name, ignore=shutil.ignore_patterns("*.pyc")
                )
            else:
                shutil.copy(ROOT / name, copy_root)
        # The test that every pattern matches would otherwise catch every fault.
        (copy_root / "tests/test_planted_faults.py").unlink()
        for fault in faults:
            fault.apply_to(copy_root)
        passed, failed = run_tests(
            copy_root, *sorted({f"tests/{fault.test_file}" for fault in faults})
        )
        if not passed:
            sys.exit(f"The tests do not pass even without a fault: {failed or 'an error'}.")
        n_caught = 0
        for fault in faults:
            test = find_failing_test(copy_root, fault)
            n_caught += test is not None
            print(f"{fault.name}: {f'caught by {test}' if test else 'SURVIVED'}", flush=True)
    print(f"{n_caught} of {len(faults)} faults were caught.")
    return n_caught < len(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
