"""Reads PTV's text matrices: the O format lists pairs, and the V format is a square whose rows may wrap."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, takewhile
from math import nan
from pathlib import Path

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.matrix import OdMatrix
from trafficopt.demand.readers.cells import build_cells, build_matrix, read_trip_counts, read_zone_ids
from trafficopt.demand.readers.clock import DAY_S
from trafficopt.tables import build_table, check_cell_count, open_text

type _Rows = Iterator[tuple[int, list[str]]]  # line numbers and tokens
type _Pairs = tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]  # origins, destinations, trips and zone ids

# 7.3 is rejected: SUMO reads it as 07:03, and a spreadsheet shortens 7.30 to it.
_TIME = r"(\d{1,3})(?:[.:,](0|[0-5]\d)(?::00)?)?"
_PERIOD_REMEDY = "Specify a begin and a later end in hours.minutes, such as 7.00 8.30, or '- -' for none."


def read_ptv(path: Path) -> OdMatrix:
    """Read a matrix in format O or V. Raises InputError for another format, and for invalid or truncated content."""
    rows = _tokenize_lines(path)
    remedy = "Export it from VISUM in format O or V."
    variant, options = _read_field(path, rows, "format line", r"(?i)\$([O0V])([MNR]*)(?:[; ].*)?", remedy)[1].groups()
    vehicle = _read_field(path, rows, "vehicle type", ".*", "")[1][0] if "M" in options.upper() else ""
    period_s, factor = (nan, nan), 1.0
    if "N" not in options.upper():
        period_s = _read_period(path, rows)
        _, match = _read_field(path, rows, "factor", r"\d{1,9}([.,]\d*)?|\.\d+", "Write one, such as 1.00.")
        factor = float(match[0].replace(",", "."))
    origins, destinations, trips, zone_ids = (_read_square if variant.upper() == "V" else _read_pairs)(path, rows)
    notes = (
        [Message("The counts are multiplied by the file's factor, {factor:g}.", factor=factor)] if factor != 1 else []
    )
    cells = build_cells(origins, destinations, trips * factor, *period_s, vehicle)
    return build_matrix(str(path), [cells], zone_ids, notes)


def _tokenize_lines(path: Path) -> _Rows:
    """Return the non-empty lines that precede the zone names, without comments."""
    rows = ((line_number, line.partition("*")[0].split()) for line_number, line in enumerate(open_text(path), 1))
    return takewhile(lambda row: row[1][0].upper() != "$NAMES", (row for row in rows if row[1]))


def _read_field(path: Path, rows: _Rows, name: str, pattern: str, remedy: str) -> tuple[str, re.Match[str]]:
    """Return the location of the next row and its match of `pattern`. Raises InputError, which uses `name`, if none."""
    if not (row := next(rows, None)):
        raise InputError(f"{path}: the file ends before its {name}. Export it again.")
    location, text = f"{path}, line {row[0]}", " ".join(row[1])
    if not (match := re.fullmatch(pattern, text)):
        raise InputError(f"{location}: '{text[:40]}' is not a {name}. {remedy}")
    return location, match


def _read_period(path: Path, rows: _Rows) -> tuple[float, float]:
    location, match = _read_field(path, rows, "period", f"{_TIME} {_TIME}|- -", _PERIOD_REMEDY)
    begin_s, end_s = (3600.0 * int(match[group] or 0) + 60 * int(match[group + 1] or 0) for group in (1, 3))
    if begin_s == end_s == 0:
        return nan, nan
    if end_s > begin_s or DAY_S > begin_s - end_s >= DAY_S / 2:
        return begin_s, end_s if end_s > begin_s else end_s + DAY_S
    raise InputError(f"{location}: '{match[0]}' is not a period. {_PERIOD_REMEDY}")


def _read_pairs(path: Path, rows: _Rows) -> _Pairs:
    if not (table := build_table(str(path), rows)):
        raise InputError(f"{path}: the file ends before its first pair of zones. Export it again.")
    if len(invalid_rows := np.flatnonzero(table.widths != 3)):
        text = " ".join(table.get_row(invalid_rows[0])).strip()[:60]
        raise table.build_error(invalid_rows[0], f"'{text}' is not an origin, a destination and a count. Correct it.")
    origin_ids, origin_index = read_zone_ids(table, 0, "origin")
    destination_ids, destination_index = read_zone_ids(table, 1, "destination")
    trips = read_trip_counts(table, [2], allow_thousands=False)[:, 0]
    return origin_ids[origin_index], destination_ids[destination_index], trips, [*origin_ids, *destination_ids]


def _read_square(path: Path, rows: _Rows) -> _Pairs:
    location, match = _read_field(path, rows, "number of zones", r"[1-9]\d{0,8}", "Correct it.")
    zone_count = int(match[0])
    check_cell_count(str(path), value_count := zone_count * (zone_count + 1))
    # Long lines are split, because `build_table` pads every row to the widest.
    table = build_table(
        str(path), ((number, batch) for number, tokens in rows for batch in batched(tokens, 10, strict=False))
    )
    line_numbers = np.repeat(table.line_numbers, table.widths)
    table = replace(
        table,
        codes=table.codes[table.codes != 0][:, None],
        line_numbers=line_numbers,
        widths=np.ones_like(line_numbers),
    )
    if len(table) != value_count:
        raise InputError(
            f"{location}: {zone_count:,} zones need {zone_count:,} ids and {zone_count**2:,} counts, but "
            f"{len(table):,} values follow. Export the file again."
        )
    zone_ids, _ = read_zone_ids(table.select_rows(slice(zone_count)), 0, "zone")
    if len(zone_ids) < zone_count:
        raise table.build_error(0, "a zone is listed twice. Specify a unique id for each.")
    trips = read_trip_counts(table.select_rows(slice(zone_count, None)), [0], allow_thousands=False)
    return zone_ids[:, None], zone_ids, trips.reshape(zone_count, zone_count), list(zone_ids)
