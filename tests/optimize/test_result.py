import pytest

from shiftproof.optimize.result import SolverResult, StoppingCriterion


def test_merge_bounds_keeps_lower_objective_and_higher_bound():
    first, second = SolverResult("first", 3.0, 1.5), SolverResult("second", 2.0, 1.0)
    assert (
        first.merge_bounds(second) == second.merge_bounds(first) == SolverResult("second", 2, 1.5)
    )


@pytest.mark.parametrize(
    ("stopping", "expected"),
    [
        (StoppingCriterion(tol=0.2), False),
        (StoppingCriterion(tol=0.25), True),
        (StoppingCriterion(tol=0.2, min_scale=3.0), True),
        (StoppingCriterion(tol=0.2, atol=0.2), True),
    ],
)
def test_is_met_compares_gap_with_relative_and_absolute_tolerance(stopping, expected):
    assert stopping.is_met(SolverResult(None, 2.0, 1.5)) is expected
    assert not stopping.is_met(SolverResult(None, 2.0))
