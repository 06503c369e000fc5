"""The examples in the README and the docs run, and their relative links resolve."""

import re
from pathlib import Path

import pytest

from shiftproof.replication import runner

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_documented_examples_run_without_error(page):
    namespace = {}
    for example in extract_examples(page):
        exec(example, namespace)
    if "EXPERIMENT" in namespace:
        claim = namespace["EXPERIMENT"]
        assert (
            runner.evaluate_checks(claim, runner.run_experiment(claim, seed=0))["verdict"]
            == "confirmed"
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve_to_existing_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
