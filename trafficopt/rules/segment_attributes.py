"""The attributes of each segment that derive from map features and from the user's settings."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from trafficopt.network.arrays import Flags
from trafficopt.network.model import RANK, Network
from trafficopt.rules.selection import find_segments_in_area, select_segments
from trafficopt.rules.settings import Settings

_BUS_STOP_DISTANCE_M = 25.0
_SCHOOL_DISTANCE_M = 75.0  # from the centre of the grounds to the surrounding streets
_STATION_DISTANCE_M = 1000.0  # a hospital in a restricted zone is accessed from the nearest open street
_ZTL_MARGIN_M = 15.0  # a zone's boundary is mapped along the surrounding streets, which stay open


@dataclass(frozen=True, eq=False)
class SegmentAttributes:
    """The arrays are by segment, except `has_bus_route`."""

    flags: dict[str, Flags]  # by predicate
    design_class: list[str | None]
    has_hospital: Flags
    has_fire_station: Flags
    has_bus_route: Flags  # by edge
    available_data: frozenset[str]  # the arguments of `have/1`


def compute_segment_attributes(network: Network, settings: Settings, area: BaseGeometry | None) -> SegmentAttributes:
    features, rank, streets = network.features, network.rank[::2], [segment.street for segment in network.segments]
    schools, design_class = _get_landmark_points(network, "school"), np.full(len(streets), None)
    flags = {
        "bus_stop": _find_nearest_segments(network, "bus_stop", _BUS_STOP_DISTANCE_M, np.ones(len(streets), bool)),
        "school": np.zeros(len(streets), bool),
        "in_ztl": find_segments_in_area(
            network, features.ztl and features.ztl.buffer(2.0).buffer(-_ZTL_MARGIN_M - 2.0)
        ),
        "in_pedestrian_area": find_segments_in_area(network, features.pedestrian_areas),
        "protected": np.zeros(len(streets), bool),
        "outside_area": np.zeros(len(streets), bool)
        if area is None
        else ~shapely.intersects_xy(area, network.midpoints),
        "new_lane_permitted": np.zeros(len(streets), bool),
    }
    if network.sumo:
        flags["bus_stop"][[edge >> 1 for edge in network.sumo.bus_stop_edges]] = True
    if len(schools):
        flags["school"][shapely.STRtree(network.lines).query(schools, "dwithin", _SCHOOL_DISTANCE_M)[1]] = True
        flags["school"] &= rank < RANK["secondary"]  # a main road is for through traffic, even beside a school
    for selection in settings.protected:
        flags["protected"] |= select_segments(network, selection)
    for correction in settings.corrections:
        is_selected = select_segments(network, correction.streets)
        for array, value in (
            (flags["new_lane_permitted"], correction.new_lane),
            (flags["school"], correction.school),
            (design_class, correction.design_class),
        ):
            if value is not None:
                array[is_selected] = value
    has_hospital, has_fire_station = (
        _find_nearest_segments(network, kind, _STATION_DISTANCE_M, rank < RANK["trunk"])
        for kind in ("hospital", "fire_station")
    )
    has_bus_route = np.array([street.bus_route for street in streets], dtype=bool).ravel()
    has_bus_route[[edge for edges in features.bus_routes.values() for edge in edges]] = True
    has_bus_route |= network.has_simulated_buses
    availability = {
        "bus_routes": features.bus_routes or has_bus_route.any(),
        "simulated_buses": network.has_simulated_buses.any(),
        "bus_stops": flags["bus_stop"].any(),
        "bus_lanes": any(any(street.bus_lanes) for street in streets),
        "trams": any(street.tram for street in streets),
        "cycle_lanes": any(street.cycle_lane for street in streets),
        "widths": any(street.width_m for street in streets),
        "pedestrian_areas": features.pedestrian_areas is not None,
        "ztl": features.ztl is not None,
        "hospitals": has_hospital.any(),
        "fire_stations": has_fire_station.any(),
        "schools": len(schools) or flags["school"].any(),
        "protected_streets": settings.protected,
        "area": area is not None,
        "known_facts_only": settings.known_facts_only,
    }
    available_data = frozenset(name for name, is_available in availability.items() if is_available)
    return SegmentAttributes(
        flags, design_class.tolist(), has_hospital, has_fire_station, has_bus_route, available_data
    )


def _get_landmark_points(network: Network, kind: str) -> np.ndarray:
    xy = [(x, y) for landmark_kind, _, x, y in network.features.landmarks if landmark_kind == kind]
    return shapely.points(np.array(xy).reshape(-1, 2))


def _find_nearest_segments(network: Network, kind: str, max_distance_m: float, is_eligible: Flags) -> Flags:
    """Return, by segment, whether it is the nearest eligible one to a landmark of `kind`."""
    is_nearest = np.zeros(len(is_eligible), dtype=bool)
    if len(points := _get_landmark_points(network, kind)) and is_eligible.any():
        indices = shapely.STRtree(network.lines[is_eligible]).query_nearest(points, max_distance=max_distance_m)[1]
        is_nearest[np.flatnonzero(is_eligible)[indices]] = True
    return is_nearest
