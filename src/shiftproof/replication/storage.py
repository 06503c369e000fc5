"""Read and atomically write the files that pass between workflow stages."""

import json
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block raises no exception."""
    final_path = Path(path)
    temporary_path = final_path.with_name(f".partial-{os.getpid()}-{final_path.name}")
    try:
        yield temporary_path
        temporary_path.replace(final_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def save_pickle(value: Any, path: str | Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(pickle.dumps(value))


def load_pickle(path: str | Path) -> Any:
    return pickle.loads(Path(path).read_bytes())


def load_pickles_by_stem(paths: Iterable[str]) -> dict[str, Any]:
    return {Path(path).stem: load_pickle(path) for path in paths}


def save_text(text: str, path: str | Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def save_json(value: Any, path: str | Path) -> None:
    save_text(json.dumps(value, indent=1) + "\n", path)


def load_json(path: str | Path) -> Any:
    return json.loads(Path(path).read_bytes())
