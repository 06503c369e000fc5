"""Run `pip install ARGUMENT...` with only the download settings of the user's pip configuration.

Settings such as user, target, prefix, no-deps and require-hashes would make the installation fail
or put it outside this interpreter's environment. pip cannot unset them individually.
"""

import ast
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PIP_COMMAND = (sys.executable, "-m", "pip")
DOWNLOAD_OPTIONS = {
    *("index-url", "pypi-url", "extra-index-url", "no-index", "find-links", "uploaded-prior-to"),
    *("proxy", "timeout", "default-timeout", "retries", "resume-retries"),
    *("cert", "client-cert", "trusted-host", "keyring-provider", "no-input"),
    *("use-feature", "use-deprecated"),  # These select the certificate store.
    *("cache-dir", "no-cache-dir", "disable-pip-version-check"),
}
# The sections that `pip install` reads, in order of increasing precedence.
SECTIONS = ("global", "install", ":env:")


def read_download_settings() -> dict[str, str]:
    """Return the configured download options as PIP_* environment variables."""
    # A configured `quiet` would suppress the listing.
    environment = os.environ | {"PIP_QUIET": "0", "PIP_VERBOSE": "0"}
    listing = subprocess.check_output([*PIP_COMMAND, "config", "list"], env=environment, text=True)
    values = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {
        "PIP_" + option.upper().replace("-", "_"): ast.literal_eval(values[f"{section}.{option}"])
        for section in SECTIONS
        for option in sorted(DOWNLOAD_OPTIONS)
        if f"{section}.{option}" in values
    }


def is_cache_writable(environment: dict[str, str]) -> bool:
    """Try to write to pip's cache. pip checks only permissions, and then fails to build wheels."""
    try:
        command = [*PIP_COMMAND, "cache", "dir"]
        output = subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
        cache_directory = Path(os.fsdecode(output).strip())
        cache_directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_directory).close()
    except (subprocess.CalledProcessError, OSError):
        return False
    return True


def install_packages(arguments: list[str]) -> int:
    """Run pip, and return its exit status."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    # With this value of PIP_CONFIG_FILE, pip reads no configuration file.
    environment |= read_download_settings() | {"PIP_CONFIG_FILE": os.devnull}
    if not is_cache_writable(environment):
        environment["PIP_NO_CACHE_DIR"] = "1"
    return subprocess.call([*PIP_COMMAND, "install", "--quiet", *arguments], env=environment)


if __name__ == "__main__":
    sys.exit(install_packages(sys.argv[1:]))
