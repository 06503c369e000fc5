"""`shiftproof compare`: the case studies' protocol, on a user's table."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

OUTPUT_NAMES = ("groups.csv", "groups.png", "report.txt", "summary.csv")
# Below this many rows, a second cross-validation repeat is cheap and reduces the variance.
SMALL_TABLE_ROW_COUNT = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, help="a CSV or TSV file (may be compressed), .xlsx or Parquet"
    )
    parser.add_argument("--target", required=True, metavar="COLUMN", help="column to predict")
    _add_list_argument(parser, "--group", "COLUMN", "columns that define the groups", required=True)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="output directory")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in DIR")

    positive, nonnegative = _make_integer_parser(1), _make_integer_parser(0)
    add = parser.add_argument_group("the study").add_argument
    add("--task", choices=["regression", "classification"], help="default: from the target")
    add("--log-target", action="store_true", help="predict the target's logarithm")
    add("--linear-only", action="store_true", help="skip the slower, boosted models")
    add("--repeats", type=positive, metavar="N", help="four-fold repeats (default: 1 or 2)")
    add("--seed", type=nonnegative, default=0, metavar="N", help="seeds the splits (default: 0)")
    add("--jobs", type=positive, metavar="N", help="splits fitted at once (default: up to 4)")

    columns = parser.add_argument_group("the columns")
    _add_list_argument(columns, "--drop", "COLUMN", "do not use as features")
    _add_list_argument(columns, "--categorical", "COLUMN", "read as labels")
    _add_list_argument(
        columns, "--numeric", "COLUMN", "read as numbers, even if they look like identifiers"
    )
    _add_list_argument(
        columns, "--missing", "TEXT", "additional missing-value markers, such as -999"
    )
    add = columns.add_argument
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    add("--exact-labels", action="store_true", help="do not merge labels that differ in case")

    layout = parser.add_argument_group("the layout of a text file or worksheet")
    add = layout.add_argument
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--sep", type=_parse_separator, help=r"one character, or \t (default: from the first rows)")
    add("--header-row", type=positive, metavar="ROW", help="header row number, from 1")
    add("--no-header", dest="header_row", action="store_const", const=0, help="columns are 1, 2...")
    add("--names", type=lambda text: text.split(","), default=[], help="column names, as A,B,C")
    _add_list_argument(
        layout, "--skip-rows", "ROW", "row numbers to exclude, from 1", type=positive
    )
    add(
        "--quotes",
        choices=["standard", "backslash", "literal"],
        help='a quotation mark in a cell is written "", or \\", or is an ordinary character',
    )
    add(
        "--row-labels",
        action=argparse.BooleanOptionalAction,
        help="rows start with a label that has no header cell, as in R's write.table",
    )
    add("--sheet", metavar="NAME", help="worksheet of an .xlsx file (default: the first)")


def _add_list_argument(parser: Any, flag: str, metavar: str, summary: str, **options: Any) -> None:
    parser.add_argument(
        flag, nargs="+", action="extend", default=[], metavar=metavar, help=summary, **options
    )


def _make_integer_parser(minimum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not an integer of at least {minimum}")
        return int(text)

    return parse_integer


def _parse_separator(text: str) -> str:
    separator = "\t" if text in (r"\t", "tab") else text
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not a valid single-character separator")
    return separator


def run_command(args: argparse.Namespace) -> int:
    # Imported here so that the plain install, which lacks pandas, can still print the help.
    import numpy as np
    from joblib import cpu_count

    from shiftproof.comparison.columns import ParseOptions
    from shiftproof.comparison.dataset import ColumnRoles, prepare_dataset
    from shiftproof.comparison.files import read_table
    from shiftproof.comparison.output import format_summary, iter_cautions, write_csv
    from shiftproof.comparison.study import describe_protocol, run_study
    from shiftproof.comparison.summary import FOLDS, summarise_methods, tabulate_groups
    from shiftproof.comparison.table import FileOptions
    from shiftproof.plots.comparison import save_groups

    _check_output_directory(args.out, args.file, args.overwrite)
    _check_writable(args.out)
    file_options = FileOptions(
        encoding=args.encoding,
        separator=args.sep,
        header_row=args.header_row,
        names=args.names,
        skip_rows=args.skip_rows,
        quote_style=args.quotes,
        has_row_labels=args.row_labels,
        sheet_name=args.sheet,
    )
    roles = ColumnRoles(
        args.target,
        args.group,
        args.task,
        args.log_target,
        args.drop,
        args.categorical,
        args.numeric,
    )
    day_first = None if args.dates is None else args.dates == "day-first"
    parse_options = ParseOptions(args.decimal, day_first, args.missing, args.exact_labels)
    dataset = prepare_dataset(read_table(args.file, file_options), roles, parse_options)
    repeats = args.repeats or (2 if len(dataset.target) < SMALL_TABLE_ROW_COUNT else 1)
    preamble = "\n".join(
        [*dataset.notes, *describe_protocol(dataset, repeats, not args.linear_only)]
    )
    _print_text(preamble)

    seeds = np.random.SeedSequence(args.seed).generate_state(repeats).tolist()
    jobs = args.jobs or min(cpu_count(), FOLDS)
    held_out = run_study(dataset, seeds, not args.linear_only, jobs, _make_progress_reporter())
    summary, groups = summarise_methods(held_out), tabulate_groups(held_out, dataset.group_names)
    results = "\n".join(["", format_summary(summary), *iter_cautions(held_out)])
    _print_text(results)

    # Files are moved to their final paths only after all of them are written.
    with _create_staging_directory(args.out) as staging_directory:
        write_csv(summary, staging_directory / "summary.csv")
        write_csv(groups, staging_directory / "groups.csv")
        loss = "log loss" if dataset.class_names else "squared error"
        save_groups(groups, loss, staging_directory / "groups.png")
        (staging_directory / "report.txt").write_text(f"{preamble}\n{results}\n", encoding="utf-8")
        _check_output_directory(args.out, args.file, args.overwrite)
        for name in OUTPUT_NAMES:
            (staging_directory / name).replace(args.out / name)
    _print_text(f"\nWrote {', '.join(OUTPUT_NAMES)} to {args.out}")
    return 0


def _check_output_directory(directory: Path, input_path: Path, overwrite: bool) -> None:
    if directory.exists() and not directory.is_dir():
        raise ValueError(f"--out: {directory} is a file, not a directory")
    for path in filter(Path.exists, (directory / name for name in OUTPUT_NAMES)):
        if path.samefile(input_path) or path.is_dir():
            raise ValueError(f"--out: {path} is the input file or a directory: change --out")
        if not overwrite:
            raise ValueError(f"{path} exists: change --out, or specify --overwrite")


def _check_writable(directory: Path) -> None:
    """Write and remove a test file, since permission bits do not reveal a full file system."""
    try:
        with _create_staging_directory(directory) as staging_directory:
            (staging_directory / "write-test").write_bytes(b"\n")
    except OSError as error:
        raise ValueError(f"--out: {directory} is not writable: {error.strerror}") from error


@contextmanager
def _create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory inside `directory`.

    On exit it is removed, as are `directory` and its parents if they are new and still empty.
    """
    with ExitStack() as cleanup:
        for path in (*reversed(directory.parents), directory):
            if not path.exists():
                path.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, path)
        staging = tempfile.TemporaryDirectory(dir=directory, prefix=".unfinished-")
        yield Path(cleanup.enter_context(staging))


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _print_text(text: str, stream: TextIO | None = None) -> None:
    """Print `text`, escaping characters that the stream's encoding cannot represent."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        # A consumer such as `head` closed the pipe, but the output files must still be written.
        # Without the redirection, the interpreter's final flush would also fail.
        with Path(os.devnull).open("w") as null_device:
            os.dup2(null_device.fileno(), stream.fileno())


def _make_progress_reporter() -> Callable[[int, int], None]:
    start = time.monotonic()

    def report_progress(done: int, total: int) -> None:
        _print_text(
            f"Fitted {done} of {total} splits ({time.monotonic() - start:.0f} s)", sys.stderr
        )

    return report_progress
