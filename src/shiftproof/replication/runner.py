"""Run an experiment: simulate each shard, concatenate their fits and evaluate the checks."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any

import numpy as np

from shiftproof.replication.experiment import Claim, Draw, Experiment, Outcome


def simulate_shard(experiment: Experiment, seed: int, shard: int = 0, quick: bool = False) -> Any:
    """Draw one shard's sample from a stream seeded by `seed`, the experiment id and `shard`."""
    digest = hashlib.sha256(f"{seed}/{experiment.id}/{shard}".encode()).digest()
    repetitions = experiment.quick_repetitions if quick else experiment.repetitions
    rng = np.random.default_rng(int.from_bytes(digest))
    return experiment.simulate(Draw(rng, repetitions, quick))


def concatenate_shards(shards: Sequence[Any]) -> Any:
    """Concatenate the shards' arrays along the repetitions, keeping their containers."""
    first: Any = shards[0]
    if first is None:
        return None
    if isinstance(first, dict):
        return {key: concatenate_shards([shard[key] for shard in shards]) for key in first}
    if is_dataclass(first) and not isinstance(first, type):
        names = [field.name for field in fields(first)]
        field_values = [{name: getattr(shard, name) for name in names} for shard in shards]
        return replace(first, **concatenate_shards(field_values))
    if isinstance(first, tuple) and hasattr(first, "_make"):
        return first._make(map(concatenate_shards, zip(*shards, strict=True)))
    return np.concatenate(shards)


def build_outcome(experiment: Experiment, shards: Sequence[Any]) -> Outcome:
    """Combine the concatenated fits with the experiment's deterministic population values."""
    return Outcome(concatenate_shards(shards) if shards else None, experiment.population())


def run_experiment(experiment: Experiment, seed: int, quick: bool = False) -> Outcome:
    """Run all stages for one shard in this process."""
    sample = simulate_shard(experiment, seed, quick=quick)
    return build_outcome(experiment, [experiment.fit(sample)])


def evaluate_checks(experiment: Experiment, outcome: Outcome) -> dict[str, Any]:
    """Evaluate the checks, and return the entry for `verdicts.json` or `studies.json`."""
    checks = list(experiment.check(outcome.fits, outcome.population))
    if len({check.name for check in checks}) < len(checks):
        raise ValueError(f"Two checks of {experiment.id} have the same name.")
    if isinstance(experiment, Claim) and {check.control for check in checks} != {True, False}:
        raise ValueError(f"{experiment.id} needs at least one check and one control.")
    declared_verdict = experiment.verdict if isinstance(experiment, Claim) else "passed"
    return {
        "id": experiment.id,
        "verdict": declared_verdict if all(check.passed for check in checks) else "failed",
        "figure": f"figures/{experiment.figure}.pdf",
        "checks": [asdict(check) for check in checks],
    }


def list_failures(entry: dict[str, Any]) -> list[str]:
    """Return one message for each failed check in `entry`."""
    return [
        f"{entry['id']}: {check['name']}: measured {check['measured']:.6g}, expected "
        f"{'the control to violate ' * check['control']}{check['expected']}"
        for check in entry["checks"]
        if not check["passed"]
    ]


def format_failure_report(entries: Iterable[dict[str, Any]]) -> str:
    """Return an error message that lists the failed checks of `entries`, or "" if none failed."""
    lines = [line for entry in entries for line in list_failures(entry)]
    return "\n".join(["These checks failed:", *lines]) if lines else ""
