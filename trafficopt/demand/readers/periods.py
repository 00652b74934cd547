"""Reads each row's period from the time columns of a table."""

import datetime as dt
import re
from collections.abc import Collection, Sequence
from math import isnan, nan

import numpy as np
import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.readers.clock import DAY_S, PERIOD_PATTERN, parse_clock, parse_date, parse_period
from trafficopt.demand.readers.demand_segments import MAX_RATE_INTERVAL_S, DemandSegment
from trafficopt.demand.readers.headings import TIME_UNITS_S, parse_heading
from trafficopt.tables import Table, normalize_heading, normalize_name, split_words

_BEGIN_HEADINGS = (
    *("begin", "start", "begintime", "starttime", "timefrom", "fromtime", "timestart", "inizio", "orainizio", "dalle"),
    *("beginn", "anfang", "startzeit", "zeitvon", "debut", "heurededebut", "heuredebut", "von"),
    *("intervalstart", "periodstart", "countstart", "inicio", "horainicio"),
)
_END_HEADINGS = (
    *("end", "endtime", "timeto", "totime", "timeend", "fine", "orafine", "alle", "ende", "endzeit", "zeitbis", "fin"),
    *("heuredefin", "heurefin", "bis", "intervalend", "periodend", "countend", "horafin"),
)
_PERIOD_HEADINGS = (
    *("period", "timeperiod", "interval", "timeinterval", "slice", "timeslice", "timeslot", "timeofday", "fascia"),
    *("fasciaoraria", "periodo", "intervallo", "zeitraum", "intervall", "zeitintervall", "periode", "intervalle"),
    *("plagehoraire", "tranchehoraire", "hours", "ore"),
)
_HOUR_HEADINGS = ("hour", "ora", "stunde", "heure")
_TIME_HEADINGS = ("time", "orario", "uhrzeit", "departure", "departuretime", "depart", "timestamp", "datetime")
_DURATION = re.compile(
    r"(count|counting|survey|interval|period|zahl|mess)?(duration|dur|dauer|duur)|(interval|period|bin)(length|size)"
    r"|(durata|duree|duracion)(intervallo|conteggio|rilievo|ducomptage|comptage)?|time(span|step)"
)
_OTHER_DURATION = re.compile(r"travel|journey|trip|drive|walk|access|wait|delay|headway|cycle|green|viaggio|reise|fahr")
_PERIOD_STEP_S = 300  # the length of a period is a multiple of this
_UNITS = ("", "s", "sec", "seconds", "min", "minutes", "h", "hour", "hours")
_ALIASES = {
    "begin": [*(name + unit for name in _BEGIN_HEADINGS for unit in _UNITS), "from"],
    "end": [*(name + unit for name in _END_HEADINGS for unit in _UNITS), "to"],
    "period": [*_PERIOD_HEADINGS, *_HOUR_HEADINGS, *_TIME_HEADINGS],
}
TIME_HEADINGS = frozenset(alias for aliases in _ALIASES.values() for alias in aliases)


def find_time_columns(table: Table, used_columns: Collection[int] = ()) -> dict[str, int]:
    """Return the index of the `begin`, `end`, `period` and `duration` columns that exist outside `used_columns`."""
    columns: dict[str, int] = {}
    for column in range(len(table.header)):
        if column not in used_columns and _is_duration_column(table, column):
            columns.setdefault("duration", column)
    used_names = {normalize_heading(table.header[column]) for column in (*used_columns, *columns.values())}
    for role, aliases in _ALIASES.items():
        if (index := table.find_column([alias for alias in aliases if alias not in used_names])) is not None:
            columns[role] = index
    if columns.keys().isdisjoint(_ALIASES):
        for column, cell in enumerate(table.get_row(0)):
            if column not in used_columns and ":" in cell and all(map(parse_period, table.get_labels(column))):
                columns.setdefault("period", column)
    if columns.keys() <= {"begin"}:
        columns |= _find_clock_pair(table, used_columns, columns.get("begin"))
    if "period" in columns and "begin" in columns:
        del columns["period"]  # a name such as "AM peak" beside the times
    return columns


def read_periods(
    table: Table,
    columns: dict[str, int],
    segment: DemandSegment,
    notes: list[str],
    series_index: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each row's begin and end in seconds after midnight (NaN where empty), or None if the rows have no time.

    `columns` is from `find_time_columns`, and `segment` describes the numbers. `series_index` identifies each
    row's count location. Assumptions are appended to `notes`. Raises InputError for an ambiguous time or period.
    """
    if "begin" in columns and "end" in columns:
        return _read_begin_and_end(table, columns["begin"], columns["end"])
    column = columns.get("begin", columns.get("period"))
    if column is None:
        if "end" in columns:
            raise InputError(f"{table.source}: the table has an end time but no begin. Add a column 'begin'.")
        return None
    labels, label_index = table.factorize_column(column)
    periods = [parse_period(label) or _parse_named_period(label) for label in labels]
    if all(periods):
        begin_s, end_s = np.array(periods)[label_index].T
        return begin_s, end_s
    name = table.header[column]
    is_hour = normalize_heading(name) in _HOUR_HEADINGS and not any(periods)
    if "begin" in columns or is_hour or not any(isnan(parse_clock(label)) for label in labels):
        begin_s = _read_times(table, [column])[:, 0]
        if "duration" in columns:
            notes.append(
                Message(
                    "The length of each period is read from column '{column}'.",
                    column=table.header[columns["duration"]],
                )
            )
            return begin_s, begin_s + read_durations(table, columns["duration"])
        step_s = _infer_duration_s(table, name, begin_s, segment, series_index)
        notes.append(
            Message(
                "Column '{name}' gives no end, so each period lasts {minutes:g} minutes.",
                name=name,
                minutes=step_s / 60,
            )
        )
        return begin_s, begin_s + step_s
    heading = parse_heading(label := labels[periods.index(None)])
    may_be_time = PERIOD_PATTERN.search(label) or (series_index is not None and label.isdigit())
    if len(labels) == 1 and not (heading.interval_s or heading.names_day or may_be_time):
        notes.append(
            Message(
                "'{label}' in column '{name}' is not a time of day, so the rows have no period.", label=label, name=name
            )
        )
        return None
    raise table.build_label_error(
        column, label, "is not a period. Write it on the 24-hour clock, as 07:00-08:00 or 12:00-13:00."
    )


def read_durations(table: Table, column: int) -> np.ndarray:
    """Return a column of durations in seconds. Raises InputError for one that has no unit or is not positive."""
    units_s = [TIME_UNITS_S[word] for word in split_words(table.header[column]) if word in TIME_UNITS_S]

    def parse_duration_s(label: str) -> float:
        if units_s and re.fullmatch(r"\d+([.,]\d+)?", label):
            duration_s = float(label.replace(",", ".")) * units_s[0]
        else:
            duration_s = parse_heading(label).interval_s or parse_clock(label)
        if not 0 < duration_s < np.inf:
            raise table.build_label_error(
                column, label, "is not a duration. Write it as '15 min', or name the unit in the heading: duration_min."
            )
        return duration_s

    return table.map_labels(column, parse_duration_s, float)


def _find_clock_pair(table: Table, used_columns: Collection[int], begin_column: int | None) -> dict[str, int]:
    """Return the `begin` and `end` columns if exactly two hold times of day that delimit periods, by any heading."""
    times_s = {
        column: table.map_labels(column, parse_clock, float)
        for column, cell in enumerate(table.get_row(0))
        if column not in used_columns and parse_clock(cell) >= 0
    }
    if len(times_s) != 2:
        return {}
    begin, end = sorted(times_s, key=lambda column: times_s[column][0])
    is_period = (times_s[end] != times_s[begin]) & ((times_s[end] - times_s[begin]) % _PERIOD_STEP_S == 0)
    is_descriptive = any(_OTHER_DURATION.search(normalize_name(table.header[column])) for column in times_s)
    is_valid = is_period.all() and begin_column in (None, begin) and not is_descriptive
    return {"begin": begin, "end": end} if is_valid else {}


def _is_duration_column(table: Table, column: int) -> bool:
    """A duration is recognised by its heading, or as one value such as `15 min` that is repeated in every row."""
    heading = table.header[column]
    words = split_words(heading)
    name = "".join(word for word in words if word not in TIME_UNITS_S and word not in ("in", "en"))
    if _DURATION.fullmatch(name):
        return True
    if normalize_name(heading) in ("minutes", "mins", "minuti", "minuten", "hours"):
        return table.is_numeric(column)
    match = re.fullmatch(r"(\d+(?:[.,]\d+)?)[ -]?([a-z]*)", table.get_row(0)[column].lower())
    # Values that vary, such as 7h and 8h, are times of day.
    if not (match and words) or len(table.get_labels(column)) > 1:
        return False
    unit_s = TIME_UNITS_S.get(match[2] or words[-1], 0)
    if name in _PERIOD_HEADINGS:  # an interval of 15 is a duration that lacks its unit, but 7 may number the intervals
        return bool(unit_s) or (name.startswith("interval") and match[0] in ("5", "10", "15", "30", "60", "900"))
    if _OTHER_DURATION.search(name) or name in TIME_HEADINGS or parse_heading(heading).interval_s:
        return False
    return 0 < unit_s < 3600 and float(match[1].replace(",", ".")) * unit_s % _PERIOD_STEP_S == 0


def _parse_named_period(label: str) -> tuple[float, float] | None:
    heading = parse_heading(label)
    return None if heading.unknown_words or heading.year else heading.period_s


def _read_begin_and_end(table: Table, begin_column: int, end_column: int) -> tuple[np.ndarray, np.ndarray]:
    begin_s, end_s = _read_times(table, [begin_column, end_column]).T
    # Only an evening period may cross midnight: 08:00 to 07:00 is an error.
    end_s = np.where(begin_s - end_s >= DAY_S / 2, end_s + DAY_S, end_s)
    if len(invalid_rows := np.flatnonzero(~(end_s > begin_s) & ~(np.isnan(begin_s) & np.isnan(end_s)))):
        cells = table.get_row(invalid_rows[0])
        raise table.build_error(
            invalid_rows[0],
            f"'{cells[begin_column]}' to '{cells[end_column]}' is not a period. Specify a begin and a later end.",
        )
    return begin_s, end_s


def _infer_duration_s(
    table: Table, name: str, begin_s: np.ndarray, segment: DemandSegment, series_index: np.ndarray | None
) -> float:
    """Return the shortest step between the start times of one series, or an hour for separate peaks."""
    starts = pd.DataFrame({"series": 0 if series_index is None else series_index, "begin_s": begin_s}).drop_duplicates()
    starts = starts.dropna().sort_values(["series", "begin_s"])
    steps_s = starts.groupby("series")["begin_s"].diff().groupby(starts["series"]).min().dropna()
    step_s = float(steps_s.min()) if len(steps_s) else np.inf
    if segment.unit and (interval_s := segment.unit.interval_s or DAY_S) != 3600 and interval_s <= MAX_RATE_INTERVAL_S:
        return min(step_s, interval_s)
    is_hourly = normalize_heading(name) in _HOUR_HEADINGS or (
        segment.unit and segment.unit.interval_s == 3600 and not segment.unit.is_rate
    )
    if steps_s.clip(upper=3600).nunique() > 1 or (3600 < step_s <= 3 * 3600 and not is_hourly):
        steps = " or ".join(f"{step / 60:g}" for step in sorted(set(steps_s))[:3])
        raise InputError(
            f"{table.source}: the times in column '{name}' are {steps} minutes apart, so the length of a period is "
            "ambiguous. Add a column 'end' or 'duration_min'."
        )
    return min(step_s, 3600)


def _read_times(table: Table, columns: Sequence[int]) -> np.ndarray:
    """Return clock times, or numbers whose unit is named in the heading or follows from their size, in seconds."""
    value_index, codes = pd.factorize(table.codes[:, columns].ravel())
    values = table.values[codes]
    texts = [str(value).replace(",", ".") for value in values]
    numbers = {text: float(text) for text in texts if re.fullmatch(r"\d+(\.\d+)?", text)}
    heading = normalize_name(table.header[columns[0]])
    names = _BEGIN_HEADINGS + _HOUR_HEADINGS + _TIME_HEADINGS
    unit_s = next((TIME_UNITS_S[unit] for unit in _UNITS[1:] if heading in (name + unit for name in names)), None)
    dates = {date for text in texts if (date := parse_date(text)) and parse_clock(text)}
    if len(dates) > 1:
        raise InputError(
            f"{table.source}: the times in column '{table.header[columns[0]]}' span several days, such as "
            f"{min(dates)} and {max(dates)}. Keep one."
        )
    max_number = max(numbers.values(), default=0)
    if unit_s is None and max_number > 2400:  # up to 2400, 700 may be 07:00, minutes or seconds
        unit_s = 1
    times_s = np.full(len(values), nan)
    for index, (value, text) in enumerate(zip(values, texts, strict=True)):
        if isinstance(value, dt.timedelta):
            times_s[index] = value.total_seconds()
        elif text in numbers and unit_s:
            times_s[index] = numbers[text] * unit_s
        elif max_number <= 24 and (match := re.fullmatch(r"(\d+)(?:\.(0+|15|30|45))?", text)):  # hours.minutes
            times_s[index] = 3600 * int(match[1]) + 60 * int(match[2] or 0)
        else:
            times_s[index] = parse_clock(text)
    is_invalid = ~(times_s <= 7 * DAY_S) & (codes != 0)
    if len(invalid_cells := np.argwhere(is_invalid[value_index].reshape(len(table), -1))):
        row, column = invalid_cells[0][0], columns[invalid_cells[0][1]]
        raise table.build_error(
            row,
            f"'{table.get_row(row)[column]}' in column '{table.header[column]}' is not an unambiguous time of day. "
            "Write times as 07:30, or name the unit in the headings: begin_s, begin_min or begin_h.",
        )
    return times_s[value_index].reshape(len(table), -1)
