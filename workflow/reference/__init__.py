"""Reference objectives for the tests and the benchmark, in NumPy and in cvxpy.

Nothing here imports shiftproof, so these values are independent of its solvers. `compute_`
functions return numbers, `build_` functions return cvxpy objects, and `solve_` functions run
Clarabel. The package is in `workflow/` because the wheel ships the benchmark but not the tests.
"""
