import os
import shlex
import shutil
import sys
from pathlib import Path

ROOT = Path(workflow.basedir)
SCRIPTS = ROOT / "workflow" / "scripts"
# Rules run their script through `shell:`, because `script:` does not quote the interpreter's path.
PYTHON = shlex.quote(sys.executable)

if {"{", "}"} & set(str(ROOT)):
    raise WorkflowError(f"Snakemake reads the braces in {ROOT} as a wildcard; use another path.")

# A checkout runs its own source rather than an installed copy, which an edit would not update.
if (ROOT / "src").is_dir():
    sys.path.insert(0, str(ROOT / "src"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.getenv("PYTHONPATH")]))

from shiftproof.replication import launcher, registry
from shiftproof.replication.sources import SOURCE_ROOT, find_source_files

launcher.acquire_run_lock(Path.cwd())

# The user's backend may not be installed, and the home directory may not be writable.
os.environ["MPLBACKEND"] = "agg"
os.environ["MPLCONFIGDIR"] = str(launcher.STATE_DIRECTORY.resolve())

EXPERIMENTS = {experiment.id: experiment for experiment in registry.load_experiments()}
PARTS = sorted({name.split(".")[0] for name in EXPERIMENTS})
JOB_RESOURCES = {"mem_mb": config["mem_mb"], "runtime": config["runtime"]}


wildcard_constraints:
    experiment=r"\w+\.\w+",
    figure=r"\w+",
    part=r"\w+",
    shard=r"\d+",


def get_experiment_ids(part):
    return [name for name in EXPERIMENTS if part in ("all", name.split(".")[0])]


def get_figure_paths(part, formats=("pdf", "png")):
    figures = dict.fromkeys(EXPERIMENTS[name].figure for name in get_experiment_ids(part))
    return expand("figures/{figure}.{format}", figure=figures, format=formats)


def get_experiment_sources(wildcards):
    module_name = registry.get_module_name(wildcards.experiment)
    return find_source_files(module_name, "shiftproof.replication.runner")
