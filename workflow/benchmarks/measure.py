"""measure.py SUITE TIMEOUT OUTPUT: time, peak memory and objective of every contender."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from cases import SUITES, Method, Shape, generate_data
from contenders import fit_scikit_learn, fit_shiftproof
from objectives import make_objective
from peers import select_peers
from timing import measure_fit

# A peer's timeout is at least this multiple of shiftproof's time.
TIMEOUT_FACTOR = 40
# Seconds, for the contenders that are expected to finish.
LONG_TIMEOUT = 3600
# A float64 value and an int32 column index.
BYTES_PER_NONZERO = 12


def run_case(method: Method, shape: Shape, min_timeout: float) -> dict:
    data = generate_data(shape, method.is_classification)
    results = {
        "shiftproof": measure_fit(fit_shiftproof, method, data, LONG_TIMEOUT),
        "scikit-learn": measure_fit(fit_scikit_learn, method, data, LONG_TIMEOUT),
    }
    timeout = max(min_timeout, TIMEOUT_FACTOR * results["shiftproof"].get("seconds", 0))
    for name, peer in select_peers(method, shape).items():
        if name == "skwdro":
            # Its loop has a fixed number of steps, so it always runs to the end.
            results[name] = measure_fit(peer, method, data, LONG_TIMEOUT, warm_up=False)
        else:
            results[name] = measure_fit(peer, method, data, timeout)
    solutions = {
        name: result.pop("solution") for name, result in results.items() if "solution" in result
    }
    del solutions["scikit-learn"]
    if len(solutions) > 1:
        objective = make_objective(method, data)
        for name, solution in solutions.items():
            results[name]["objective"] = objective(solution)
    size = data.X.nbytes if hasattr(data.X, "nbytes") else BYTES_PER_NONZERO * data.X.nnz
    return {"method": method.name, "loss": method.loss, **asdict(shape), "bytes": size, **results}


if __name__ == "__main__":
    suite, min_timeout, output_path = sys.argv[1:]
    records = []
    for method, shape in SUITES[suite]:
        records.append(run_case(method, shape, float(min_timeout)))
        print(records[-1], flush=True)
    Path(output_path).write_text(json.dumps(records, indent=1))
