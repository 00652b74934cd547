"""Reads the path and the stops of each bus route relation, and assumes its departures."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import shapely

from trafficopt.core.text import replace_control_characters
from trafficopt.network.arrays import Floats
from trafficopt.network.buses.services import BusPattern
from trafficopt.network.osm.elements import BUS_ROUTE_TYPES, Elements, Relation
from trafficopt.network.osm.extract import Landmark

DEFAULT_HEADWAY_S = 1200  # in each direction of a line; its variants share it
_INTERVAL = re.compile(r"(?:([0-9]{1,2}):)?([0-9]{1,3})(?::[0-9]{2})?")  # minutes, HH:MM or HH:MM:SS
_STOP_DISTANCE_DEG = 2e-4  # about 20 m
_MAX_LOCAL_WAY_COUNT, _MAX_WAYS_PER_STOP = 300, 20  # a route above both is a long-distance one
_DAY_S = 86_400


def read_bus_patterns(elements: Elements, landmarks: tuple[Landmark, ...]) -> tuple[BusPattern, ...]:
    """Return a pattern for each local bus route in the file. One that lists no stop serves the `landmarks`."""
    relations_by_line = defaultdict(list)
    for relation_id, relation in sorted(elements.relations.items()):
        if _is_local_bus_route(relation) and (paths := _chain_ways(elements, relation)):
            line = relation.tags.get("ref") or relation.tags.get("name") or str(relation_id)
            relations_by_line[line, relation.tags.get("network", "")].append((relation, paths))
    mapped_stops = shapely.points(
        np.array([(landmark.lon, landmark.lat) for landmark in landmarks if landmark.kind == "bus_stop"]).reshape(-1, 2)
    )
    return tuple(
        BusPattern(
            line=replace_control_characters(line),
            direction=replace_control_characters(relation.tags.get("name") or relation.tags.get("to") or line),
            paths=paths,
            stops=_find_stops(elements, relation, paths, mapped_stops),
            departures_s=_list_departures(relation, line, index, len(variants)),
        )
        for (line, _), variants in relations_by_line.items()
        for index, (relation, paths) in enumerate(variants)
    )


def _is_local_bus_route(relation: Relation) -> bool:
    """Return False for a night line and for a long-distance coach, which the default headway would multiply."""
    way_count, stop_count = (sum(member.kind == kind for member in relation.members) for kind in "wn")
    is_long_distance = way_count > max(_MAX_LOCAL_WAY_COUNT, _MAX_WAYS_PER_STOP * stop_count)
    tags = relation.tags
    is_tagged = tags.get("by_night") == "only" or {tags.get("bus"), tags.get("service")} & {"long_distance", "night"}
    return tags.get("route") in BUS_ROUTE_TYPES and not (is_long_distance or is_tagged)


def _list_departures(relation: Relation, line: str, index: int, variant_count: int) -> Floats:
    """Return the departures of variant `index` of `line`. Each line has its own phase, so that buses do not bunch."""
    match = _INTERVAL.fullmatch(relation.tags.get("interval", "").strip())
    tagged_s = 3600 * int(match[1] or 0) + 60 * int(match[2]) if match else 0
    headway_s = tagged_s or DEFAULT_HEADWAY_S * max(variant_count / 2, 1)
    phase = (zlib.crc32(line.encode(errors="replace")) / 2**32 + index / variant_count) % 1
    return np.arange(phase * headway_s, _DAY_S, headway_s)


def _chain_ways(elements: Elements, relation: Relation) -> tuple[Floats, ...]:
    """Return the continuous paths of the relation's ways, each way oriented by its neighbours.

    A closed way is a roundabout, of which the route uses an unknown part. It is left as a gap.
    """
    ways = [
        np.array([elements.positions[node] for node in nodes])
        for kind, way, role in relation.members
        if kind == "w" and way in elements.ways and not role.startswith(("platform", "stop"))
        for nodes in elements.split_at_missing_nodes(elements.ways[way])
        if nodes[0] != nodes[-1]
    ]
    paths: list[Floats] = []
    for points in _orient_ways(ways):
        if paths and (paths[-1][-1] == points[0]).all():
            paths[-1] = np.concatenate([paths[-1], points[1:]])
        else:
            paths.append(points)
    return tuple(paths)


def _orient_ways(ways: list[Floats]) -> Iterator[Floats]:
    previous_end = None
    for index, points in enumerate(ways):
        ends = points[[0, -1]]
        # The gaps to the adjacent ways, if the way is driven forward and backward.
        gaps = np.zeros(2) if previous_end is None else np.hypot(*(ends - previous_end).T)
        if index + 1 < len(ways) and (previous_end is None or gaps.min() > 0):
            gaps += np.linalg.norm(ends[::-1, None] - ways[index + 1][[0, -1]], axis=2).min(axis=1)
        previous_end = (oriented := points[:: 1 if gaps[0] <= gaps[1] else -1])[-1]
        yield oriented


def _find_stops(elements: Elements, relation: Relation, paths: tuple[Floats, ...], mapped_stops: np.ndarray) -> Floats:
    nodes = [node for kind, node, _ in relation.members if kind == "n" and node in elements.positions]
    if nodes:
        return np.array([elements.positions[node] for node in nodes])
    route = shapely.LineString(np.concatenate(paths))
    stops = mapped_stops[shapely.dwithin(route, mapped_stops, _STOP_DISTANCE_DEG)]
    return shapely.get_coordinates(stops[np.argsort(shapely.line_locate_point(route, stops), kind="stable")])
