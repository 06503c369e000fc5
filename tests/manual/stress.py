"""Audit the linear estimators on generated problems. 10,000 take about seven minutes on one core.

workflow/run python tests/manual/stress.py COUNT [FIRST_SEED]
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[2] / "workflow"))

from oracles.audit import FAULTS, audit_fit
from oracles.problems import NAMES, generate_problem

COLUMNS = ["problems", *FAULTS, "unconverged", "stopped early", "matched"]


def main(n_problems, first_seed=0):
    counts = defaultdict(Counter)
    for seed in range(first_seed, first_seed + n_problems):
        problem = generate_problem(seed)
        findings = audit_fit(problem)
        if problem.stopped_early and findings.pop("unconverged", None):
            findings["stopped early"] = ""
        for finding, detail in findings.items():
            if detail:
                model = " ".join(repr(problem.model).split())
                print(
                    seed, finding, detail, model, problem.X.shape, problem.traits, file=sys.stderr
                )
        for row in (type(problem.model).__name__, "All"):
            counts[row].update(["problems", *findings])
    print("| Estimator |", " | ".join(COLUMNS), "|\n|---" + "|--:" * len(COLUMNS) + "|")
    for row in [*NAMES, "All"]:
        print(f"| {row} |", " | ".join(f"{counts[row][column]:,}" for column in COLUMNS), "|")
    return any(counts["All"][fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
