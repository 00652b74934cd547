"""Reads the bus journeys of one day from a GTFS feed."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.core.text import replace_control_characters
from trafficopt.network.buses.gtfs_tables import parse_times_s, read_tables
from trafficopt.network.buses.services import BusPattern

MAX_JOURNEYS = 100_000  # in the day
_BUS_ROUTE_TYPES = (3, 11, *range(200, 300), *range(700, 900))  # bus, trolleybus, and the extended types with coaches
_MAX_WEEK_COUNT = 53
_MIN_POINTS_PER_STOP = 1.5  # a shape with fewer points only connects the stops


class Timetable(NamedTuple):
    day: date
    patterns: list[BusPattern]


def read_timetable(path: Path, requested_day: date) -> Timetable:
    """Return the bus journeys of `requested_day`, or if it has none, of the feed's busiest day with that weekday.

    Raises `InputError` if the feed is invalid, or has no bus on any such day.
    """
    tables = read_tables(path)
    import gtfs_kit  # its import takes a second

    routes = tables["routes"][tables["routes"]["route_type"].isin(_BUS_ROUTE_TYPES)]
    if routes.empty:
        raise InputError(f"{path}: routes.txt has no route whose route_type is a bus (3), trolleybus (11) or coach.")
    stops = tables["stops"].set_index("stop_id")
    feed = gtfs_kit.Feed("km", **tables | {"trips": tables["trips"].merge(routes, on="route_id")})
    day = _select_day(path, feed, requested_day)
    feed.trips = feed.get_trips(f"{day:%Y%m%d}")
    feed.stop_times = feed.stop_times[feed.stop_times["trip_id"].isin(feed.trips["trip_id"])]
    if (journey_count := len(feed.trips) + _count_frequent_journeys(feed)) > MAX_JOURNEYS:
        raise InputError(
            f"{path} has {journey_count:,} bus journeys on {day}, over the limit of {MAX_JOURNEYS:,}. "
            "Reduce the feed to the city's agency or area."
        )
    feed = feed.expand_frequencies()
    calls = feed.stop_times.sort_values(["trip_id", "stop_sequence"]).join(stops, on="stop_id")
    if len(unlocated := calls[calls[["stop_lon", "stop_lat"]].isna().any(axis=1)]):
        raise InputError(f"{path}, stops.txt: stop {unlocated['stop_id'].iloc[0]!r:.60} has no stop_lat or stop_lon.")
    departures_s, arrivals_s = (parse_times_s(calls[name].fillna("")) for name in ("departure_time", "arrival_time"))
    calls["time_s"] = departures_s.fillna(arrivals_s)
    return Timetable(day, list(_build_patterns(path, feed.trips, calls, tables.get("shapes"))))


def _select_day(path: Path, feed: Any, requested_day: date) -> date:
    if len(feed.get_trips(f"{requested_day:%Y%m%d}")):
        return requested_day
    calendars = (table.filter(like="date") for table in (feed.calendar, feed.calendar_dates) if table is not None)
    texts = np.concatenate([table.to_numpy().ravel() for table in calendars])
    first, last = date.fromisoformat(texts.min()), date.fromisoformat(texts.max())
    weeks = range(-((requested_day - first).days // 7), (last - requested_day).days // 7 + 1)
    days = [requested_day + timedelta(weeks=week) for week in sorted(weeks, key=abs)[:_MAX_WEEK_COUNT]]
    journey_counts = {day: len(feed.get_trips(f"{day:%Y%m%d}")) for day in days}
    if not any(journey_counts.values()):
        raise InputError(
            f"{path} has no bus journey on {requested_day}, nor on another {requested_day:%A}. Its calendar runs from "
            f"{first} to {last}. Specify a day with service in --date."
        )
    return max(days, key=journey_counts.__getitem__)


def _count_frequent_journeys(feed: Any) -> int:
    if feed.frequencies is None:
        return 0
    rows = feed.frequencies[feed.frequencies["trip_id"].isin(feed.trips["trip_id"])]
    return int(
        ((parse_times_s(rows["end_time"]) - parse_times_s(rows["start_time"])).clip(0) / rows["headway_secs"]).sum()
    )


def _build_patterns(
    path: Path, trips: pd.DataFrame, calls: pd.DataFrame, shapes: pd.DataFrame | None
) -> Iterator[BusPattern]:
    """Group the journeys that have the same line, direction, shape and stops. `calls` are sorted."""
    rows_by_trip = calls.groupby("trip_id").indices
    stop_ids, stop_names, times_s = (calls[name].to_numpy() for name in ("stop_id", "stop_name", "time_s"))
    stop_points = calls[["stop_lon", "stop_lat"]].to_numpy(float)
    trips = trips[[len(rows_by_trip.get(trip_id, ())) > 1 for trip_id in trips["trip_id"]]]
    lines = trips["route_short_name"].replace("", None).fillna(trips["route_long_name"].replace("", None))
    last_stop_names = [stop_names[rows_by_trip[trip_id][-1]] for trip_id in trips["trip_id"]]
    trips = trips.assign(
        line=lines.fillna(trips["route_id"]),
        destination=trips["trip_headsign"].where(trips["trip_headsign"] != "", last_stop_names),
    )
    # A direction is named after its most frequent destination. Without a direction_id, each destination is one.
    direction_keys = [trips["route_id"], trips["direction_id"].where(trips["direction_id"] != "", trips["destination"])]
    trips["direction"] = trips.groupby(direction_keys)["destination"].transform(lambda names: names.mode().iloc[0])
    rows_by_pattern = defaultdict[tuple[Any, ...], list[np.ndarray]](list)
    for trip_id, *key in trips[["trip_id", "line", "direction", "shape_id"]].sort_values("trip_id").to_numpy().tolist():
        rows = rows_by_trip[trip_id]
        known_s = times_s[rows][np.isfinite(times_s[rows])]
        if np.isnan(times_s[rows[[0, -1]]]).any() or (np.diff(known_s) < 0).any():
            raise InputError(
                f"{path}, stop_times.txt: trip {trip_id!r:.60} lacks a time at its first or last stop, or its times "
                "decrease. A time after midnight is written as 24:10:00."
            )
        rows_by_pattern[*key, tuple(stop_ids[rows])].append(rows)
    points_by_shape = {}
    if shapes is not None:
        shapes = shapes.sort_values("shape_pt_sequence", kind="stable")
        points = shapes[["shape_pt_lon", "shape_pt_lat"]].to_numpy(float)
        points_by_shape = {shape_id: points[rows] for shape_id, rows in shapes.groupby("shape_id").indices.items()}
    for (line, direction, shape_id, _), journeys in sorted(rows_by_pattern.items()):
        shape, stop_times_s = points_by_shape.get(shape_id, np.zeros((0, 2))), times_s[np.array(journeys)]
        yield BusPattern(
            line=replace_control_characters(line),
            direction=replace_control_characters(direction),
            paths=(shape,) if len(shape) > _MIN_POINTS_PER_STOP * len(journeys[0]) else (),
            stops=stop_points[journeys[0]],
            departures_s=stop_times_s[:, 0],
            stop_times_s=stop_times_s,
        )
