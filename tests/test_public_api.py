"""Every public name has complete numpydoc, an example that runs, and a type that mypy can see."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import pytest

import shiftproof

every_name = pytest.mark.parametrize("name", shiftproof.__all__)


def read_sections(documented):
    """Map each numpydoc heading to the text below it."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(documented), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def list_entries(section):
    headers = re.findall(r"^(\w[\w, ]*?) :", section, flags=re.MULTILINE)
    return {entry for header in headers for entry in header.split(", ")}


def run_example(name):
    """Return the result of a public name's doctest, and the variables that it defines."""
    docstring = inspect.getdoc(getattr(shiftproof, name))
    example = doctest.DocTestParser().get_doctest(docstring, {}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    return runner.run(example, clear_globs=False), example.globs


@every_name
def test_docstring_lists_exactly_the_parameters(name):
    public = getattr(shiftproof, name)
    sections = read_sections(public)
    assert list_entries(sections["Parameters"]) == set(inspect.signature(public).parameters)
    assert ("Attributes" if inspect.isclass(public) else "Returns") in sections


@every_name
def test_docstring_example_passes_and_every_fitted_attribute_is_listed(name):
    result, variables = run_example(name)
    assert result.attempted > 0
    assert result.failed == 0
    if inspect.isclass(public := getattr(shiftproof, name)):
        model = next(value for value in variables.values() if isinstance(value, public))
        fitted = {attribute for attribute in vars(model) if attribute.endswith("_")}
        assert fitted - {"n_features_in_"} <= list_entries(read_sections(public)["Attributes"])


@pytest.mark.parametrize("name", [name for name in shiftproof.__all__ if name[0].isupper()])
def test_public_methods_document_their_parameters_and_results(name):
    methods = inspect.getmembers(getattr(shiftproof, name), inspect.isfunction)
    for method_name, method in methods:
        if method.__module__.startswith("shiftproof") and not method_name.startswith(("_", "set_")):
            sections = read_sections(method)
            parameters = set(inspect.signature(method).parameters) - {"self"}
            assert list_entries(sections["Parameters"]) == parameters, method_name
            assert "Returns" in sections, method_name


def test_static_imports_name_the_modules_that_are_imported_lazily():
    tree = ast.parse(Path(shiftproof.__file__).read_text(encoding="utf-8"))
    type_checking_block = next(node for node in tree.body if isinstance(node, ast.If)).body
    static = {alias.name: node.module for node in type_checking_block for alias in node.names}
    assert static == {name: getattr(shiftproof, name).__module__ for name in shiftproof.__all__}
