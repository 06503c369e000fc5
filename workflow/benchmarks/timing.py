"""The time and peak memory of one contender on one case. This module imports no peer."""

import multiprocessing
import resource
import sys
import time
import tracemalloc
import warnings
from multiprocessing.connection import Connection

from cases import Contender, Data, Method, Shape, generate_data
from contenders import fit_shiftproof
from sklearn.exceptions import ConvergenceWarning

# A fit is repeated, and its best time kept, until either limit is reached.
REPEAT_SECONDS, MAX_REPEATS = 2.0, 30
# ru_maxrss is in bytes on macOS, and in kibibytes on Linux.
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
WARM_UP_SHAPE = Shape(60, 2, 2)


def _get_peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT_BYTES


def _run_fits(
    contender: Contender, method: Method, data: Data, warm_up: bool, connection: Connection
) -> None:
    if contender is fit_shiftproof:
        warnings.simplefilter("error", ConvergenceWarning)
    try:
        if warm_up:
            # A small fit triggers the lazy imports, so that neither time nor memory counts them.
            contender(method, generate_data(WARM_UP_SHAPE, method.is_classification))
        connection.send("ready")
        initial_bytes, times = _get_peak_bytes(), []
        while sum(times) < REPEAT_SECONDS and len(times) < MAX_REPEATS:
            start = time.perf_counter()
            solution = contender(method, data)
            times.append(time.perf_counter() - start)
        if solution[0] is None:
            raise ValueError("no solution")
        memory = _get_peak_bytes() - initial_bytes
        if contender is fit_shiftproof:
            # A small fit can reuse freed pages, which the resident size does not show.
            tracemalloc.start()
            contender(method, data)
            memory = max(memory, tracemalloc.get_traced_memory()[1])
        connection.send(
            {"status": "solved", "seconds": min(times), "memory": memory, "solution": solution}
        )
    except Exception as error:  # A peer's failure is reported in the results.
        connection.send({"status": "failed", "reason": repr(error)[:200]})


def measure_fit(
    contender: Contender, method: Method, data: Data, timeout: float, *, warm_up: bool = True
) -> dict:
    """Fit in a forked process, which has its own peak memory and is killed after `timeout`."""
    parent_connection, child_connection = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=_run_fits, args=(contender, method, data, warm_up, child_connection)
    )
    process.start()
    child_connection.close()
    result = parent_connection.recv()
    if result == "ready":
        # The extra time lets a fit that ended within `timeout` finish its repeats.
        if parent_connection.poll(timeout + REPEAT_SECONDS):
            result = parent_connection.recv()
        else:
            result = {"status": "stopped", "seconds": timeout}
    process.kill()
    process.join()
    return result
