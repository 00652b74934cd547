"""Resolves `:conditional` tags to plain tags, for a passenger car within the scenario's time window."""

import operator
import re
from calendar import monthrange
from collections.abc import Callable
from datetime import datetime, timedelta

from opening_hours import ParserError, State  # type: ignore[attr-defined]  # its stubs omit the errors

from trafficopt.core.messages import Message
from trafficopt.network.osm.context import Context, build_opening_hours
from trafficopt.network.osm.elements import Tags
from trafficopt.network.osm.units import parse_length_m

_SUFFIX = ":conditional"
_CLAUSE_START = re.compile(r"(?:^|;|(?<=\))\s*,)\s*([^;@()]+?)\s*@")
_COMPARISON = re.compile(r"([a-z_:]+)\s*(<=|>=|<|>|=)\s*(.+)", re.IGNORECASE)
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
# In tonnes and metres.
CAR_DIMENSIONS = {"weight": 1.5, "weightrating": 2, "axleload": 0.8, "length": 4.5, "width": 1.8, "height": 1.5}
_WEEKDAY = r"\b(mo|tu|we|th|fr|sa|su|(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?)\b"
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = rf"\b({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
_FULL_DATE = re.compile(rf"\b(\d{{4}}) ({'|'.join(_MONTHS)})(?: (\d\d?)(?: (\d\d?):(\d\d))?)?")
_SOLAR_EVENT = "sunrise|sunset|dawn|dusk"
_TIME_TOKEN = re.compile(
    rf"\d|{_WEEKDAY}|\b(PH|SH|easter|winter|spring|summer|autumn|weekdays?|night|{_SOLAR_EVENT})\b|{_MONTH}",
    re.IGNORECASE,
)
# Patterns and replacements, applied in order.
_SPELLING_RULES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"\b(\d\d?)\.(\d\d?)\.(\d{4})\b", lambda match: f"{match[3]}-{match[2]:0>2}-{match[1]:0>2}"),
    (r"(?<=\d)T(?=\d)", " "),
    (r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b", lambda match: f"{match[1]} {_MONTHS[int(match[2]) - 1]} {match[3]}"),
    (r"\s*[-–—]\s*(?!\d+ days?)", "-"),
    (f"(?i){_WEEKDAY}", lambda match: match[1][:2].title()),
    (f"(?i){_MONTH}", lambda match: match[1].title()),
    (rf"(?<![\d:])(\d\d?)\.? {_MONTH} (\d{{4}})\b", r"\3 \2 \1"),
    (rf"(?<!\d{{4}} ){_MONTH} (\d\d?),? (20\d\d)\b", r"\3 \1 \2"),
    (
        r"(?i)\b(\d\d?)(:\d\d)? ?([ap])m\b",
        lambda match: f"{int(match[1]) % 12 + 12 * (match[3] in 'pP'):02}{match[2] or ':00'}",
    ),
    (r"(?<![\d:])(\d\d?)h(\d\d)?\b", lambda match: f"{match[1]}:{match[2] or '00'}"),
    (r"(?<![\d.])(\d\d?)\.(\d\d)(?![\d.])", r"\1:\2"),
)


def resolve_tags(tags: Tags, context: Context) -> list[Tags]:
    """Return each distinct set of plain tags that holds at some time in `context.window`.

    Of the clauses in one tag, the last that holds decides. A time condition that cannot be parsed yields the tags both
    with and without its clause, so a caller that takes the most restrictive set never opens a street by mistake.
    """
    clauses = [
        (key.removesuffix(_SUFFIX), value, conditions)
        for key, text in tags.items()
        if key.endswith(_SUFFIX)
        for value, conditions in _parse_clauses(text)
    ]
    if not clauses:
        return [tags]
    intervals = {condition: _find_intervals(condition, context) for *_, parts in clauses for condition in parts}
    boundaries = {instant for spans in intervals.values() for span in spans or () for instant in span}

    def is_satisfied(condition: str, instant: datetime, default: bool) -> bool:
        spans = intervals[condition]
        return default if spans is None else any(start <= instant < end for start, end in spans)

    variants: list[Tags] = []
    for instant in sorted({context.window.start, *boundaries} - {context.window.end}):
        for default in (False, True):
            variant = {key: text for key, text in tags.items() if not key.endswith(_SUFFIX)}
            variant |= {
                key: value
                for key, value, parts in clauses
                if all(is_satisfied(part, instant, default) for part in parts)
            }
            if variant not in variants:
                variants.append(variant)
    return variants


def build_condition_notes(context: Context) -> list[str]:
    """Return notes on the time conditions that `resolve_tags` has evaluated with `context`, if any."""
    if not context.intervals:
        return []
    window = context.window
    notes: list[str] = [
        Message(
            "Time-dependent restrictions count if they apply on {date} at any time from {start} to {end}. --date "
            "selects another day or time.",
            date=window.start.date(),
            start=format(window.start, "%H:%M"),
            end=format(window.end, "%H:%M"),
        )
    ]
    if unparsed := sorted(condition for condition, spans in context.intervals.items() if spans is None):
        notes.append(
            Message(
                "Time conditions that cannot be parsed are taken in their more restrictive sense: {count:,}, such "
                "as '{example}'.",
                count=len(unparsed),
                example=unparsed[0],
            )
        )
    return notes


def _parse_clauses(text: str) -> list[tuple[str, list[str]]]:
    """Split `value @ (a AND b); value @ c` into each value and its conditions."""
    _, *parts = _CLAUSE_START.split(text)
    return [
        (value, [part.strip("(); ") for part in re.split(r"\s+AND\s+", condition, flags=re.IGNORECASE)])
        for value, condition in zip(parts[::2], parts[1::2], strict=True)
    ]


def _find_intervals(condition: str, context: Context) -> list[tuple[datetime, datetime]] | None:
    """Return when `condition` holds within the window, or None if it is a time condition that cannot be parsed."""
    window = context.window
    if comparison := _COMPARISON.fullmatch(condition):
        name, symbol, quantity = comparison.groups()
        actual, limit = (
            (CAR_DIMENSIONS | {"occupants": 1}).get(name.lower().removeprefix("max")),
            parse_length_m(quantity),
        )
        if actual is None or limit is None:
            return []
        limit /= 1000 if "kg" in quantity else 2205 if "lb" in quantity else 1
        return [(window.start, window.end)] if _OPERATORS[symbol](actual, limit) else []
    if condition.startswith('"') or not _TIME_TOKEN.search(condition):
        return []  # weather, a trip purpose, a user group or an event: none applies to regular through traffic
    if condition not in context.intervals:
        context.intervals[condition] = _evaluate_time_condition(_normalize_spelling(condition), context)
    return context.intervals[condition]


def _evaluate_time_condition(expression: str, context: Context) -> list[tuple[datetime, datetime]] | None:
    window = context.window
    if date_range := _parse_date_range(expression):
        start, end = max(date_range[0], window.start), min(date_range[1], window.end)
        return [(start, end)] if start < end else []
    # Coordinates make the library load its own time zone map, which takes 0.3 s.
    lon_lat = context.lon_lat if re.search(_SOLAR_EVENT, expression) else None
    try:
        hours = build_opening_hours(expression, context.country, lon_lat)
    except ParserError:
        return None
    return [
        (start.replace(tzinfo=None), end.replace(tzinfo=None) if end else window.end)
        for start, end, state, _ in hours.intervals(window.start, window.end)
        if state != State.CLOSED
    ]


def _parse_date_range(expression: str) -> tuple[datetime, datetime] | None:
    """Parse `2019 Mar-2020 Jun` or `2019 Mar 04 07:00-2019 Mar 15 17:00`, which the opening_hours syntax lacks."""
    first_text, _, last_text = expression.partition("-")
    if not ((first := _FULL_DATE.fullmatch(first_text)) and (last := _FULL_DATE.fullmatch(last_text))):
        return None
    try:
        start, end = (
            datetime(int(year), _MONTHS.index(month) + 1, int(day or 1))
            + timedelta(hours=int(hour or 0), minutes=int(minute or 0))
            for year, month, day, hour, minute in (first.groups(), last.groups())
        )
        if not last[4]:  # the last day or month is included
            end += timedelta(days=1 if last[3] else monthrange(end.year, end.month)[1])
    except ValueError, OverflowError:
        return None
    return start, end


def _normalize_spelling(text: str) -> str:
    """Rewrite the common deviations from the opening_hours syntax that have only one meaning."""
    for pattern, replacement in _SPELLING_RULES:
        text = re.sub(pattern, replacement, text)
    if re.search(_MONTH, text):  # 4-15 may be days of that month
        return text
    return re.sub(
        r"(?<![^ ,])(?<!week )(\d\d?)(:\d\d)?-(\d\d?)(:\d\d)?(?=$|[;,])",
        lambda match: f"{match[1]}{match[2] or ':00'}-{match[3]}{match[4] or ':00'}",
        text,
    )
