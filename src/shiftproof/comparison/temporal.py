"""Parse columns of dates, times of day and durations.

Each parser takes a column's non-missing text, and returns `None` if the column is of another type.
Values that match a date or time pattern but are invalid become NaN, for the caller to report.
"""

import pandas as pd

MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DAY = r"\d\d?(?:st|nd|rd|th)?"
TIME_SUFFIX = r"(?:(?:,? |[t:])\d\d?:\d\d.*)?"
UNAMBIGUOUS_DATE = (
    rf"(?:\d{{4}}-\d\d|\d{{4}}[-/.]\d\d?[-/.]\d\d?|{WEEKDAY}(?:{DAY}[-./ ]*{MONTH}[-./, ]*"
    rf"(?:\d\d|\d{{4}})|{MONTH}\.? (?:{DAY},? )?\d{{4}})){TIME_SUFFIX}"
)
YEAR_LAST_DATE = rf"\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{{4}}){TIME_SUFFIX}"
# As in POSIX, two-digit years denote 1969 to 2068.
CENTURIES = {"19": r"69|[7-9]\d", "20": r"\d\d"}
# Eight-digit integers in this range are dates if every one of them is a valid YYYYMMDD.
COMPACT_DATE_RANGE = (1900_01_01, 2099_12_31)
DURATION = (
    r"(?P<sign>[-+])?(?:(?P<days>\d+) days?,? \+?)?(?:(?:(?P<hours>\d+):)?(?P<minutes>\d+):)?"
    r"(?P<seconds>\d+(?:[.,]\d+)?)(?: ?(?P<meridiem>[ap])\.?m\.?)?"
)
CLOCK_TIME = r"\d:[0-5]\d"
# A column is parsed in full only if one of its first cells matches.
SAMPLE_CELL_COUNT = 1_000


def parse_dates(text: pd.Series, day_first: bool | None) -> pd.Series | None:
    """Return days since 1970-01-01 UTC, if most cells are dates."""
    any_date = f"{UNAMBIGUOUS_DATE}|{YEAR_LAST_DATE}"
    if not text.head(SAMPLE_CELL_COUNT).str.lower().str.fullmatch(any_date).any():
        return None
    is_date = text.str.lower().str.fullmatch(any_date)
    if is_date.mean() <= 0.5:
        return None
    # Separate the fields of Stata's 25jun2018 and SAS's 25JUN2018:10:30:00.
    compact = rf"(?i)^(\d\d?)[-./ ]*({MONTH})[-./, ]*(\d+):?"
    text = text.str.replace(compact, r"\1 \2 \3 ", regex=True).str.strip()
    for century, years in CENTURIES.items():
        short_year = rf"(?i)^(\d\d?[-/.]\d\d?[-/.]|\d\d? {MONTH} )({years})([ ,]|$)"
        text = text.str.replace(short_year, rf"\g<1>{century}\2\3", regex=True)
    is_year_last = text.str.lower().str.fullmatch(YEAR_LAST_DATE)
    if is_year_last.any():
        # pandas treats its dayfirst argument as a hint, so the fields are reordered instead.
        order = r"\3-\2-\1" if _is_day_first(text[is_year_last], day_first) else r"\3-\1-\2"
        text = text.str.replace(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", order, regex=True)
    return _convert_to_days(text.where(is_date), "mixed")


def parse_compact_dates(numbers: pd.Series) -> pd.Series | None:
    """Return days since 1970-01-01, if all `numbers` are dates of the form YYYYMMDD."""
    present = numbers.dropna()
    if present.empty or not (present.between(*COMPACT_DATE_RANGE) & (present % 1 == 0)).all():
        return None
    days = _convert_to_days(present.astype(int).astype(str), "%Y%m%d")
    return None if days.isna().any() else days


def parse_durations(text: pd.Series) -> pd.Series | None:
    """Return durations or times of day in seconds, if most cells are such values.

    If every cell has the form 1:08, which may be hours or minutes, the unit is that of the last
    field: the value is 68 in either case.
    """
    if not text.head(SAMPLE_CELL_COUNT).str.contains(CLOCK_TIME).any():
        return None
    parts = text.str.lower().str.extract(f"^{DURATION}$")
    has_colon = parts["minutes"].notna()
    if not has_colon.any() or parts["seconds"].notna().mean() <= 0.5:
        return None
    fields = parts[["days", "hours", "minutes", "seconds"]]
    fields = fields.apply(lambda field: field.str.replace(",", ".")).astype(float)
    has_hours, has_meridiem = fields["hours"].notna(), parts["meridiem"].notna()
    has_two_fields = has_colon & ~has_hours
    has_fraction = parts["seconds"].str.contains("[.,]", na=False)
    is_ambiguous = has_two_fields & ~has_meridiem & ~(has_two_fields & has_fraction).any()
    if is_ambiguous.any() and (has_hours | has_meridiem).any():
        row = is_ambiguous.idxmax()
        raise ValueError(
            f"column {text.name!r}, row {row}: {text[row]!r} may be hours:minutes or "
            f"minutes:seconds: write every value as h:mm:ss, or specify --drop {text.name!r}"
        )
    days, hours, minutes, seconds = (fields[name].fillna(0) for name in fields)
    is_valid = parts["seconds"].notna() & ~(
        has_colon & (seconds >= 60) | has_hours & (minutes >= 60)
    )
    clock = 3600 * hours + 60 * minutes + seconds
    # With AM or PM, the first field is the hour however many fields follow it.
    clock = clock.mask(has_meridiem & has_two_fields, 60 * clock)
    clock = clock.mask(has_meridiem & ~has_colon, 3600 * clock)
    half_day = 12 * 3600
    clock = clock.mask(has_meridiem, clock % half_day + half_day * parts["meridiem"].isin(["p"]))
    # In "-1 days +23:00:00", as Python and pandas write it, the sign applies to the days alone.
    sign = 1 - 2 * parts["sign"].isin(["-"])
    total = (sign * days * 2 * half_day + clock).where(parts["days"].notna(), sign * clock)
    return total.where(is_valid)


def _convert_to_days(text: pd.Series, date_format: str) -> pd.Series:
    dates = pd.to_datetime(text, format=date_format, utc=True, errors="coerce")
    # At nanosecond resolution, the common sentinel 9999-12-31 would overflow.
    return (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)


def _is_day_first(text: pd.Series, day_first: bool | None) -> bool:
    """Return the field order of dates such as 01/02/2024, or raise if it is not determined."""
    fields = text.str.extract(r"^(\d+)\D(\d+)").astype(int)
    month_fields = {True: fields[1], False: fields[0]}
    candidates = [
        order
        for order, months in month_fields.items()
        if months.max() <= 12 and day_first in (None, order)
    ]
    if not candidates:
        raise ValueError(
            f"column {text.name!r} has dates whose month would exceed 12: check their field order "
            f"and --dates, or specify --drop {text.name!r}"
        )
    depends_on_order = fields[0] != fields[1]
    if len(candidates) > 1 and depends_on_order.any():
        row = depends_on_order.idxmax()
        raise ValueError(
            f"column {text.name!r}, row {row}: {text[row]!r} may have the day or the month first: "
            "specify --dates day-first or --dates month-first"
        )
    return candidates[0]
