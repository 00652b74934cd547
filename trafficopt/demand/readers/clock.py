"""Parses times of day and periods from text."""

import re
from math import nan

DAY_S = 86_400

_CLOCK = re.compile(
    r"(?:(?P<date>\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{2,4})[T ])?(?P<hours>\d\d?)"
    r"(?:[:h](?P<minutes>[0-5]?\d)(?::(?P<seconds>[0-5]?\d)(?:\.\d+)?)?|h|(?= ?[AP]M| Uhr))"
    r"\s*(?:(?P<meridiem>[AP]M)|Uhr)?",
    re.IGNORECASE,
)
_PERIOD_END = r"(\d\d?)(?:[:.h]?([0-5]\d))?(?::00)?(?: ?(am|pm|h|uhr)(?![a-z]))?"
PERIOD_PATTERN = re.compile(
    rf"(?<![\d.:/])(?<!\d[-–—]){_PERIOD_END}\s*(?:[-–—_]|to|bis|alle|[aà])\s*{_PERIOD_END}(?![-–—.:/]?\d)",
    re.IGNORECASE,
)


def parse_clock(text: str) -> float:
    """Return the seconds after midnight of `07:30`, `7:30 AM`, `7h30` or a date with such a time; otherwise NaN."""
    if not (match := _CLOCK.fullmatch(text)):
        return nan
    hours = _convert_hours(int(match["hours"]), match["meridiem"])
    return 3600.0 * hours + 60 * int(match["minutes"] or 0) + int(match["seconds"] or 0)


def parse_date(text: str) -> str | None:
    """Return the date that precedes the time of day in `text`, as written."""
    return match["date"] if (match := _CLOCK.fullmatch(text)) else None


def parse_period(text: str) -> tuple[float, float] | None:
    """Return the begin and end, in seconds after midnight, of `7-8`, `07:00-08:30`, `0700_0830` or `5-6 PM`.

    Returns None for other text, and for `12-1`: only a period of at most 12 hours may cross midnight.
    """
    if not (match := PERIOD_PATTERN.fullmatch(text.strip())):
        return None
    begin_h, begin_min, begin_suffix, end_h, end_min, end_suffix = match.groups()
    if int(begin_h) > 24 or int(end_h) > 30:
        return None
    if re.fullmatch(r"20\d\d\D+20\d\d", match[0]) and (int(begin_min) % 15 or int(end_min) % 15):
        return None  # a range of years
    begin_s = 3600.0 * _convert_hours(int(begin_h), begin_suffix or end_suffix) + 60 * int(begin_min or 0)
    end_s = 3600.0 * _convert_hours(int(end_h), end_suffix or begin_suffix) + 60 * int(end_min or 0)
    if not begin_suffix and (end_suffix or "").lower() == "pm" and begin_s > end_s:
        begin_s -= DAY_S / 2  # 11-1 PM
    if DAY_S > begin_s - end_s >= DAY_S / 2:
        end_s += DAY_S
    return (begin_s, end_s) if end_s > begin_s else None


def format_clock(time_s: float) -> str:
    """Return seconds after midnight as HH:MM."""
    return f"{time_s // 3600:02.0f}:{time_s % 3600 // 60:02.0f}"


def _convert_hours(hours: int, suffix: str | None) -> int:
    meridiem = (suffix or "").lower()
    return hours % 12 + 12 * (meridiem == "pm") if meridiem in ("am", "pm") and hours <= 12 else hours
