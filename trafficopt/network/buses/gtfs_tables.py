"""Reads and validates the tables of a GTFS feed that describe its bus service."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.files.toml_file import require_file

MAX_FEED_MB = 600  # the uncompressed size of the tables that are read
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# By table: the required columns, and the optional ones.
_COLUMNS = {
    "routes": (("route_id", "route_type"), ("route_short_name", "route_long_name")),
    "trips": (("route_id", "service_id", "trip_id"), ("trip_headsign", "direction_id", "shape_id")),
    "stops": (("stop_id", "stop_lat", "stop_lon"), ("stop_name",)),
    "stop_times": (("trip_id", "stop_id", "stop_sequence", "departure_time"), ("arrival_time",)),
    "calendar": (("service_id", *_WEEKDAYS, "start_date", "end_date"), ()),
    "calendar_dates": (("service_id", "date", "exception_type"), ()),
    "shapes": (("shape_id", "shape_pt_lat", "shape_pt_lon", "shape_pt_sequence"), ()),
    "frequencies": (("trip_id", "start_time", "end_time", "headway_secs"), ()),
}
_REQUIRED_TABLES = ("routes", "trips", "stops", "stop_times")
_UNIQUE_COLUMNS = {"routes": "route_id", "trips": "trip_id", "stops": "stop_id"}
# Empty for a station's inner nodes, between timing points, and for a service on demand.
_NULLABLE_COLUMNS = ("stop_lat", "stop_lon", "departure_time", "arrival_time")
_NUMBER_RANGES = {
    **dict.fromkeys(("stop_lat", "shape_pt_lat"), (-90, 90)),
    **dict.fromkeys(("stop_lon", "shape_pt_lon"), (-180, 180)),
    **dict.fromkeys(("stop_sequence", "shape_pt_sequence"), (0, 2**32)),
    **dict.fromkeys(_WEEKDAYS, (0, 1)),
    "route_type": (0, 9999),
    "exception_type": (1, 2),
    "headway_secs": (1, 86_400),
}
_TIME_COLUMNS = ("departure_time", "arrival_time", "start_time", "end_time")
_DATE_COLUMNS = ("start_date", "end_date", "date")
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, NotImplementedError)


def read_tables(path: Path) -> dict[str, pd.DataFrame]:
    """Return the non-empty tables of the zip archive `path` by name. Nothing is extracted to disk.

    Numbers are parsed; times and dates are validated, but remain text. Raises `InputError` for an invalid feed.
    """
    require_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = _find_members(path, archive)
            tables = {name: _read_table(f"{path}, {name}.txt", archive, member) for name, member in members.items()}
    except _ARCHIVE_ERRORS as error:
        raise InputError(f"{path}: a GTFS feed is a zip archive, and this cannot be read as one ({error}).") from None
    tables = {name: table for name, table in tables.items() if len(table)}
    if missing_names := [name for name in _REQUIRED_TABLES if name not in tables]:
        raise InputError(f"{path}: {missing_names[0]}.txt is missing or has no rows. A GTFS feed requires it.")
    if not tables.keys() & {"calendar", "calendar_dates"}:
        raise InputError(f"{path}: calendar.txt and calendar_dates.txt are missing or empty. A feed requires one.")
    service_ids = pd.concat(table["service_id"] for name, table in tables.items() if name.startswith("calendar"))
    if (is_unknown := ~tables["trips"]["service_id"].isin(service_ids)).all():
        _reject_values(f"{path}, trips.txt", tables["trips"]["service_id"], is_unknown, "is in no calendar")
    for name, target in (("trips", "routes"), ("stop_times", "trips"), ("stop_times", "stops")):
        ids = tables[name][column := _UNIQUE_COLUMNS[target]]
        _reject_values(f"{path}, {name}.txt", ids, ~ids.isin(tables[target][column]), f"is not in {target}.txt")
    return tables


def parse_times_s(times: pd.Series) -> pd.Series:
    """Return the seconds after midnight of the texts H:MM:SS in `times`, and NaN for any other."""
    return _map_distinct(
        times,
        lambda texts: texts.str.extract(r"^([0-9]{1,2}):([0-5][0-9]):([0-5][0-9])$").astype(float) @ [3600, 60, 1],
    )


def _find_members(path: Path, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Return the archive's entry of each table. The tables may be in a directory."""
    members: dict[str, zipfile.ZipInfo] = {}
    for member in archive.infolist():
        file = PurePosixPath(member.filename.lower())
        if file.suffix == ".txt" and file.stem in _COLUMNS and members.setdefault(file.stem, member) is not member:
            raise InputError(f"{path} contains {file.name} more than once. Specify an archive with one feed.")
    if (size_mb := sum(member.file_size for member in members.values()) / 1e6) > MAX_FEED_MB:
        raise InputError(
            f"{path}: its tables have {size_mb:,.0f} MB uncompressed, over the limit of {MAX_FEED_MB} MB. "
            "Reduce the feed to the city's agency or area."
        )
    return members


def _read_table(location: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> pd.DataFrame:
    required, optional = _COLUMNS[name := PurePosixPath(member.filename.lower()).stem]
    try:
        with archive.open(member) as file:
            table = pd.read_csv(file, dtype=str, na_filter=False, encoding="utf-8-sig", skipinitialspace=True)
    except pd.errors.EmptyDataError:
        return pd.DataFrame()
    except UnicodeDecodeError:
        raise InputError(f"{location}: the text is not UTF-8, which GTFS requires. Save it as UTF-8.") from None
    except pd.errors.ParserError as error:
        raise InputError(f"{location}: it is not a comma-separated table. {str(error).strip()}") from None
    if not isinstance(table.index, pd.RangeIndex):
        raise InputError(f"{location}: its rows have more fields than its header. Quote each text that has a comma.")
    table = table.rename(columns=lambda column: column.strip().lower())
    if missing_columns := [column for column in required if column not in table]:
        raise InputError(
            f"{location}: the column {missing_columns[0]} is missing. The first line must name the columns, separated "
            f"by commas, but has: {','.join(table.columns)!r:.100}."
        )
    table = table.loc[(table != "").any(axis=1), ~table.columns.duplicated()]
    table = table.reindex(columns=[*required, *optional], fill_value="")
    for column in table.columns:
        table[column] = _parse_column(location, _map_distinct(table[column], lambda texts: texts.str.strip()))
    if column := _UNIQUE_COLUMNS.get(name):
        _reject_values(location, table[column], table[column].duplicated(), "is repeated")
    return table


def _parse_column(location: str, texts: pd.Series) -> pd.Series:
    column, values = str(texts.name), texts
    if column in _NUMBER_RANGES:
        low, high = _NUMBER_RANGES[column]
        values = _map_distinct(texts, lambda distinct: pd.to_numeric(distinct, errors="coerce").astype(float))
        is_valid, expected = values.between(low, high), f"a number from {low} to {high}"
    elif column in _TIME_COLUMNS:
        is_valid, expected = parse_times_s(texts).notna(), "a time as HH:MM:SS"
    elif column in _DATE_COLUMNS:
        is_valid = texts.str.fullmatch("[0-9]{8}") & pd.to_datetime(texts, format="%Y%m%d", errors="coerce").notna()
        expected = "a date as YYYYMMDD"
    else:
        return texts
    _reject_values(
        location, texts, ~is_valid & ((texts != "") | (column not in _NULLABLE_COLUMNS)), f"is not {expected}"
    )
    return values


def _map_distinct(texts: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Return `convert(texts)`, evaluated once for each distinct text."""
    codes, distinct = texts.factorize()
    return convert(pd.Series(distinct, dtype=str)).take(codes).set_axis(texts.index).rename(texts.name)


def _reject_values(location: str, values: pd.Series, is_invalid: pd.Series, problem: str) -> None:
    if is_invalid.any():
        row = int(is_invalid.idxmax())
        raise InputError(f"{location}, row {row + 2}: {values.name} {values[row]!r:.60} {problem}. Correct the feed.")
