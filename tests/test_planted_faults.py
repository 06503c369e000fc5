"""tests/manual/planted_faults.py takes minutes, so this only keeps it in step with the source."""

import ast

import pytest
from planted_faults import FAULTS, ROOT


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_the_fault_can_still_be_planted(fault):
    ast.parse(fault.apply_to(ROOT))
    assert (ROOT / "tests" / fault.test_file).is_file()
