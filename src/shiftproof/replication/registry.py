"""Find the experiments: `mro.thm2` is the `EXPERIMENT` of `replication/mro/thm2.py`."""

from importlib import import_module
from pathlib import Path

from shiftproof.replication.experiment import Experiment


def list_experiment_ids() -> list[str]:
    """Return every experiment id, without importing any experiment."""
    paths = Path(__file__).parent.glob("*/[!_]*.py")
    return sorted(f"{path.parent.name}.{path.stem}" for path in paths)


def get_module_name(experiment_id: str) -> str:
    return f"shiftproof.replication.{experiment_id}"


def load_experiment(experiment_id: str) -> Experiment:
    experiment: Experiment = import_module(get_module_name(experiment_id)).EXPERIMENT
    if experiment.id != experiment_id:
        raise ValueError(f"The module of {experiment_id} declares the id {experiment.id}.")
    return experiment


def load_experiments() -> list[Experiment]:
    """Import every experiment, and return them in the order of the article."""
    return sorted(
        map(load_experiment, list_experiment_ids()), key=lambda experiment: experiment.position
    )
