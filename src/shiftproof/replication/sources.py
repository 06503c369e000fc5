"""Find the source files that a module imports, so that an edit reruns only dependent jobs."""

import ast
from functools import cache
from pathlib import Path

SOURCE_ROOT = Path(__file__).parents[2]


def _get_module_path(module: str) -> Path:
    return SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _find_direct_imports(module: str) -> frozenset[str]:
    names = set()
    for node in ast.walk(ast.parse(_get_module_path(module).read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)}
    return frozenset(
        name
        for name in names
        if name.startswith("shiftproof.") and _get_module_path(name).is_file()
    )


def find_source_files(*modules: str) -> list[str]:
    """Return the files of `modules` and of their transitive imports within this package."""
    visited, frontier = set(modules), set(modules)
    while frontier:
        frontier = {name for module in frontier for name in _find_direct_imports(module)} - visited
        visited |= frontier
    return sorted(str(_get_module_path(module)) for module in visited)
