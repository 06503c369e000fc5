"""Read a delimited text file, an Excel workbook or a Parquet file, chosen by its extension."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
import pyarrow.parquet

from shiftproof.comparison.delimited import parse_delimited_text
from shiftproof.comparison.layout import extract_table, normalise_column_names
from shiftproof.comparison.table import FileOptions, Table, check_table_size, collect_records

MAX_UNCOMPRESSED_BYTES = 300_000_000
UNSUPPORTED_EXTENSIONS = (".xls", ".xlsb", ".ods", ".json", ".tar", ".tgz", ".7z", ".zst")
# zipfile raises RuntimeError for an encrypted member or an unsupported compression method.
DECOMPRESSION_ERRORS = (EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
# openpyxl has no exception type for a missing part or malformed XML.
WORKBOOK_ERRORS = (*DECOMPRESSION_ERRORS, KeyError, SyntaxError)
UTF8_BOM_AS_LATIN1 = "\xef\xbb\xbf"


def read_table(path: Path, options: FileOptions) -> Table:
    """Read the table in `path`. A file with an unknown extension is read as delimited text."""
    extension = path.suffix.lower()
    if extension in UNSUPPORTED_EXTENSIONS:
        raise ValueError(f"{path}: {extension} is not supported; use CSV, TSV, .xlsx or Parquet")
    if extension in (".parquet", ".pq"):
        return _read_parquet(path, options)
    if extension in (".xlsx", ".xlsm"):
        try:
            return _read_workbook(path, options)
        except WORKBOOK_ERRORS as error:
            raise ValueError(f"{path} is not a valid {extension} file: {error}") from error
    return parse_delimited_text(_decode_text(_read_bytes(path), path, options.encoding), options)


def _read_parquet(path: Path, options: FileOptions) -> Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        check_table_size(file.metadata.num_rows, file.metadata.num_columns)
        # Ignoring pandas' metadata makes a stored index an ordinary column.
        cells = file.read().to_pandas(ignore_metadata=True)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    cells = cells[~cells.index.isin(options.skip_rows)]
    cells.columns = normalise_column_names(list(cells.columns))
    return Table(cells, (f"Read {len(cells):,} rows and {cells.shape[1]} columns.",))


def _read_workbook(path: Path, options: FileOptions) -> Table:
    with zipfile.ZipFile(path) as archive:
        _check_byte_count(path, sum(member.file_size for member in archive.infolist()))
    # pandas.read_excel would materialise the sheet before its size could be checked.
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        names = [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        name = options.sheet_name or next(iter(names), "")
        if name not in workbook.sheetnames:
            raise ValueError(f"--sheet: no worksheet is named {name!r}; {path} has {names}")
        sheet = workbook[name]
        # Some writers store a dimension smaller than the data, which would truncate the table.
        sheet.reset_dimensions()
        records = collect_records(
            map(_strip_empty_cells, sheet.iter_rows(values_only=True)), "object"
        )
    note = f"Read worksheet {name!r}, of {', '.join(map(repr, names))} (--sheet overrides)."
    try:
        table = extract_table(records.where(records.notna(), ""), options)
    except ValueError as error:
        raise ValueError(f"{error}. {note}") from error
    return replace(table, notes=(note, *table.notes), sheet_name=name)


def _strip_empty_cells(row: tuple[Any, ...]) -> list[Any]:
    """Remove trailing empty cells, which a worksheet stores if they are formatted."""
    values = list(row)
    while values and values[-1] is None:
        values.pop()
    return values


@contextmanager
def _open_zip_member(path: Path, mode: str) -> Iterator[Any]:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a __MACOSX directory of file attributes to its archives.
        names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX/" in n)]
        if len(names) != 1:
            raise ValueError(f"{path} must contain exactly one file, but contains {len(names)}")
        with archive.open(names[0]) as stream:
            yield stream


OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".bz2": bz2.open,
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".zip": _open_zip_member,
}


def _read_bytes(path: Path) -> bytes:
    """Return the decompressed content, reading at most one byte beyond the size limit."""
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
            content: bytes = stream.read(MAX_UNCOMPRESSED_BYTES + 1)
    except (*DECOMPRESSION_ERRORS, OSError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    _check_byte_count(path, len(content))
    return content


def _check_byte_count(path: Path, byte_count: int) -> None:
    if byte_count > MAX_UNCOMPRESSED_BYTES:
        raise ValueError(
            f"{path} is over the limit of {MAX_UNCOMPRESSED_BYTES // 10**6} MB uncompressed: "
            "use a sample"
        )


def _decode_text(content: bytes, path: Path, encoding: str) -> str:
    """Decode `content` with universal newlines, and reject the signs of a wrong `encoding`."""
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text: specify its encoding, such as --encoding cp1252 "
            "or --encoding utf-16"
        ) from error
    except LookupError as error:
        raise ValueError(f"--encoding: {error}") from error
    text = text.removeprefix("\ufeff").rstrip("\0")
    # A single-byte codec decodes UTF-16 or a byte-order mark without raising an error.
    if "\0" in text:
        raise ValueError(
            f"{path} contains NUL characters when decoded as {encoding}, so it is UTF-16 or "
            "binary: specify --encoding utf-16 (utf-16-le if it has no byte-order mark)"
        )
    if text.startswith(UTF8_BOM_AS_LATIN1):
        raise ValueError(f"{path} starts with a UTF-8 byte-order mark: specify --encoding utf-8")
    if not text.strip():
        raise ValueError(f"{path} is empty")
    return text
