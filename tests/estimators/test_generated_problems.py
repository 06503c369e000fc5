"""A subset of the problems that tests/manual/stress.py runs in full."""

import pytest
from oracles.audit import audit_fit
from oracles.problems import NAMES, generate_problem


@pytest.mark.parametrize("name", NAMES)
def test_fit_on_generated_problems_has_correct_objective_and_valid_gap(name):
    n_matched = n_unconverged = 0
    for seed in range(NAMES.index(name), 200, len(NAMES)):
        problem = generate_problem(seed)
        findings = audit_fit(problem)
        n_matched += findings.pop("matched", None) is not None
        n_unconverged += bool(findings.pop("unconverged", None)) and not problem.stopped_early
        assert not findings, seed
    assert n_unconverged <= 1
    assert n_matched > 12, (
        "too few reference solutions are accurate enough to detect an invalid gap_"
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("fault", "attribute", "factor"),
    [("understated gap", "gap_", 0), ("wrong objective", "objective_", 1.00001)],
)
def test_audit_fit_detects_planted_fault(name, fault, attribute, factor):
    def is_fault_detected(problem):
        original_fit = problem.fit

        def fit_with_fault(model):
            original_fit(model)
            setattr(model, attribute, factor * getattr(model, attribute))
            return model

        problem.model.set_params(max_iter=1)
        problem.fit, problem.stopped_early = fit_with_fault, False
        return fault in audit_fit(problem)

    assert any(
        is_fault_detected(generate_problem(seed))
        for seed in range(NAMES.index(name), 80, len(NAMES))
    )
