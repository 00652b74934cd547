"""The distributional effects of a plan: by trip, by origin zone, and on residential streets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trafficopt.core.messages import Message
from trafficopt.demand.trips import Trips
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.model import RANK, Network
from trafficopt.results.statistics import Change, compute_paired_change

_TRIP_CHANGE_THRESHOLD_S = 60.0
_MIN_ADDED_FLOW_PER_HOUR = 20  # on a residential street
_MAX_STREET_COUNT = 20
_SECTOR_NAMES = (
    Message("East"),
    Message("North-east"),
    Message("North"),
    Message("North-west"),
    Message("West"),
    Message("South-west"),
    Message("South"),
    Message("South-east"),
)


@dataclass(frozen=True)
class ZoneChange:
    """The change in travel time of the trips that start in one zone."""

    name: str
    near: str  # the street on which most of the trips start
    xy: tuple[float, float]
    trips: int
    travel_time_h: Change


@dataclass(frozen=True)
class AddedTraffic:
    """The two-way flow on the segment of a residential street with the largest increase."""

    street: str
    before_per_hour: float
    after_per_hour: float


@dataclass(frozen=True)
class Effects:
    """The field names are keys of result.json. A trip's change is its mean over the confirmation's replications."""

    slower_pct: float  # of the trips, by over `_TRIP_CHANGE_THRESHOLD_S`
    quicker_pct: float
    chance_pct: float  # the expected value of either from sampling error alone
    zones: tuple[ZoneChange, ...]  # by descending saving
    residential_km: tuple[float, float]  # vehicle-kilometres per hour, before and after
    residential_streets: tuple[AddedTraffic, ...]


def compute_effects(
    network: Network, trips: Trips, before_s: Floats, after_s: Floats, per_hour: tuple[Floats, Floats]
) -> Effects:
    """Return the effects from travel times by replication and trip, and the edge flows `per_hour` before and after."""
    change_s = after_s - before_s
    # With before and after swapped in every other replication, the plan's effect cancels and the noise remains.
    noise_s = (change_s * np.resize([1, -1], len(change_s))[:, None]).mean(axis=0)
    is_residential = network.rank <= RANK["residential"]
    before_km, after_km = (float(flow[is_residential] @ network.length_m[is_residential]) / 1000 for flow in per_hour)
    return Effects(
        slower_pct=100 * float((change_s.mean(axis=0) > _TRIP_CHANGE_THRESHOLD_S).mean()),
        quicker_pct=100 * float((change_s.mean(axis=0) < -_TRIP_CHANGE_THRESHOLD_S).mean()),
        chance_pct=50 * float((np.abs(noise_s) > _TRIP_CHANGE_THRESHOLD_S).mean()),
        zones=_compute_zone_changes(network, trips, before_s, after_s),
        residential_km=(before_km, after_km),
        residential_streets=_find_added_traffic(network, np.flatnonzero(is_residential[::2]), per_hour),
    )


def _compute_zone_changes(network: Network, trips: Trips, before_s: Floats, after_s: Floats) -> tuple[ZoneChange, ...]:
    origin_edges = trips.access_points[trips.origin, 0]
    xy = network.midpoints[origin_edges >> 1]
    if trips.zones:
        names, origin_zones = trips.zones.names, trips.zones.origin
    else:
        dx, dy = (xy - network.midpoints.mean(axis=0)).T
        names, origin_zones = _SECTOR_NAMES, np.round(np.arctan2(dy, dx) / (np.pi / 4)).astype(int) % len(_SECTOR_NAMES)
    zones = [
        ZoneChange(
            names[zone_index],
            network.get_label(int(np.bincount(origin_edges[trip_indices]).argmax())),
            tuple(xy[trip_indices].mean(axis=0).tolist()),
            len(trip_indices),
            compute_paired_change(*(trip_s[:, trip_indices].sum(axis=1) / 3600 for trip_s in (before_s, after_s))),
        )
        for zone_index, trip_indices in pd.Series(origin_zones).groupby(origin_zones).indices.items()
    ]
    return tuple(sorted(zones, key=lambda zone: zone.travel_time_h.after - zone.travel_time_h.before))


def _find_added_traffic(network: Network, segments: Ints, per_hour: tuple[Floats, Floats]) -> tuple[AddedTraffic, ...]:
    before, after = (flow.reshape(-1, 2).sum(axis=1) for flow in per_hour)
    affected_segments = segments[after[segments] - before[segments] >= _MIN_ADDED_FLOW_PER_HOUR]
    streets: dict[str, AddedTraffic] = {}
    for segment in affected_segments[np.argsort((before - after)[affected_segments], kind="stable")].tolist():
        name = network.get_label(2 * segment)
        streets.setdefault(name, AddedTraffic(name, float(before[segment]), float(after[segment])))
    return tuple(streets.values())[:_MAX_STREET_COUNT]
