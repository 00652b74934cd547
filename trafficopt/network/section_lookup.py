"""Finds a section by its street name and cross streets, by points, by OSM ways or by SUMO edges."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, product

import networkx as nx
import numpy as np
import shapely

from trafficopt.core.errors import InputError, RuleError
from trafficopt.network.model import Network
from trafficopt.network.sections import Section
from trafficopt.tables import normalize_name
from trafficopt.tables.name_suggestions import format_suggestion

_MAX_POINT_DISTANCE_M = 30.0
_CLOSED_EDGE_FACTOR = 1.5  # on a divided road, this selects the carriageway that is open in the requested direction


class NonEditableStreetError(RuleError):
    """An edit names a street that is on the map but not in the network, because `rule` prohibits all edits to it."""

    def __init__(self, rule: str, street: str) -> None:
        reason = "is part of a roundabout" if rule == "roundabout" else "is closed to through traffic"
        super().__init__(f"{street} {reason}, so it cannot be edited.")
        self.rule = rule


def find_section_by_edges(network: Network, edge_ids: Sequence[str]) -> Section:
    """Return the section of the consecutive SUMO edges `edge_ids`."""
    edges_by_id = {edge_id: edge for edge, edge_id in enumerate(network.edge_ids)}
    if unknown_ids := [edge_id for edge_id in edge_ids if edge_id not in edges_by_id]:
        suggestion = format_suggestion(unknown_ids[0], edges_by_id)
        raise InputError(f"The network has no edge {unknown_ids[0]!r} that is open to cars. {suggestion}")
    for previous_id, edge_id in pairwise(edge_ids):
        if network.target[edges_by_id[previous_id]] != network.source[edges_by_id[edge_id]]:
            raise InputError(f"Edge {edge_id!r} does not follow {previous_id!r}.")
    return tuple(edges_by_id[edge_id] for edge_id in edge_ids)


def find_section_by_ways(network: Network, way_ids: Sequence[int]) -> Section:
    """Return the edges of every segment that contains a part of the OSM ways `way_ids`, in each way's direction."""
    edges: list[int] = []
    for way_id in way_ids:
        way_edges = [
            2 * index + (not is_forward)
            for index, segment in enumerate(network.segments)
            for other_id, is_forward in segment.ways
            if other_id == way_id
        ]
        if not way_edges:
            _check_editable(
                f"Way {way_id}", way_id in network.features.closed_ways, way_id in network.features.ring_ways
            )
            raise InputError(
                f"Way {way_id} is not among the streets open to cars: it is not on the map, is disconnected, or lies "
                "inside a junction."
            )
        targets = {network.target[edge] for edge in way_edges}
        while way_edges:  # in driving order
            successors = [edge for edge in way_edges if edges and network.source[edge] == network.target[edges[-1]]]
            first_edges = [edge for edge in way_edges if network.source[edge] not in targets]
            edges.append((successors or first_edges or way_edges)[0])
            way_edges.remove(edges[-1])
    return tuple(dict.fromkeys(edges))


def find_section_by_street(
    network: Network, name: str, start: str | None, end: str | None, *, is_backward: bool
) -> Section:
    """Return the shortest section of the street `name` from the cross street `start` to the cross street `end`."""
    graph = _build_street_graph(network, find_street_segments(network, name), is_backward)
    if not (start and end):
        raise InputError(f'Specify both "from" and "to": the cross streets at the ends of the section of {name!r}.')
    junction_pairs = product(*(_find_intersections(network, graph, name, cross) for cross in (start, end)))
    paths = [_find_path(graph, *pair) for pair in junction_pairs if pair[0] != pair[1] and nx.has_path(graph, *pair)]
    if not paths:
        raise InputError(f"{name!r} is not continuous from {start!r} to {end!r}. Split the edit in two.")
    weights = {edge: weight for _, _, edge, weight in graph.edges(keys=True, data="weight")}
    return tuple(min(paths, key=lambda path: sum(map(weights.__getitem__, path))))


def find_section_by_points(
    network: Network, name: str, lon_lat: Sequence[tuple[float, float]], *, is_backward: bool
) -> Section:
    """Return the section through the points `lon_lat` on the street `name`, or on any streets if `name` is empty."""
    segments = find_street_segments(network, name)
    if network.coordinate_system is None:
        raise InputError('The network is not georeferenced, so "through" cannot be used. Specify "edge".')
    points = shapely.points(network.coordinate_system.to_metres(np.array(lon_lat)))
    distances_m = shapely.distance(points[:, None], network.lines[segments])
    if not (distances_m.min(axis=1) <= _MAX_POINT_DISTANCE_M).all():
        street = f'the "street", {name}' if name else "any street"
        raise InputError(
            f'A point in "through" is more than {_MAX_POINT_DISTANCE_M:.0f} m from {street}. '
            'Correct or remove "through", and check that this is the right map.'
        )
    first_segment, *next_segments = dict.fromkeys(segments[index] for index in distances_m.argmin(axis=1))
    if not next_segments:
        start_m, end_m = shapely.line_locate_point(network.lines[first_segment], points[[0, -1]])
        return (2 * first_segment + int(end_m < start_m),)
    graph, paths = _build_street_graph(network, segments, is_backward), [[2 * first_segment], [2 * first_segment + 1]]
    for segment in next_segments:
        paths_by_direction = [
            [
                [*path, *_find_path(graph, network.target[path[-1]], network.source[edge]), edge]
                for path in paths
                if nx.has_path(graph, network.target[path[-1]], network.source[edge])
            ]
            for edge in (2 * segment, 2 * segment + 1)
        ]
        paths = [min(alternatives, key=len) for alternatives in paths_by_direction if alternatives]
    if not paths:
        raise InputError('The street is not continuous through the points in "through".')
    return min(map(tuple, paths), key=len)


def compute_waypoints(network: Network, edges: Section) -> list[list[float]]:
    """Return a (longitude, latitude) on each of `edges`, and a second on the last, which determines the direction."""
    lines = [shapely.LineString(network.get_shape(edge)) for edge in (*edges, edges[-1])]
    points = shapely.line_interpolate_point(lines, [1 / 3] * len(edges) + [2 / 3], normalized=True)
    assert network.coordinate_system
    return network.coordinate_system.to_degrees(shapely.get_coordinates(points)).round(6).tolist()


def _check_editable(street: str, is_closed: bool, is_roundabout: bool) -> None:
    if is_closed or is_roundabout:
        raise NonEditableStreetError("ztl" if is_closed else "roundabout", street)


@lru_cache(maxsize=2)
def index_street_names(network: Network) -> dict[str, list[int]]:
    """Return the segments of each street, by its normalized name. The result is shared, and must not be modified."""
    segments_by_name = defaultdict(list)
    for index, segment in enumerate(network.segments):
        segments_by_name[normalize_name(segment.street.name)].append(index)
    return dict(segments_by_name)


def find_street_segments(network: Network, name: str) -> list[int]:
    """Return the segments of the street `name`, or all segments if `name` is empty."""
    key = normalize_name(name)
    if not (segments := index_street_names(network).get(key) if name else range(len(network.segments))):
        known_names = {segment.street.name for segment in network.segments}
        _check_editable(
            name,
            any(normalize_name(closed_name) == key for closed_name, _ in network.features.closed_streets),
            key in map(normalize_name, network.features.ring_ways.values()),
        )
        raise InputError(f"The network has no street {name!r}. {format_suggestion(name, known_names)}")
    return list(segments)


def _build_street_graph(network: Network, segments: list[int], is_backward: bool) -> nx.MultiDiGraph:
    graph = nx.MultiDiGraph()
    for edge in (2 * segment + side for segment in segments for side in (0, 1)):
        weight = network.length_m[edge] * (1 if network.base_state.lanes[edge ^ is_backward] else _CLOSED_EDGE_FACTOR)
        graph.add_edge(network.source[edge], network.target[edge], key=edge, weight=weight)
    return graph


def _find_intersections(network: Network, graph: nx.MultiDiGraph, name: str, cross_street: str) -> list[int]:
    arm_names = {junction: {network.get_street(arm).name for arm in network.leaving[junction]} for junction in graph}
    key, cross_key = normalize_name(name), normalize_name(cross_street)
    junctions = [junction for junction, names in arm_names.items() if cross_key in map(normalize_name, names)]
    if not junctions or cross_key == key:
        cross_streets = {
            other for names in arm_names.values() for other in names if other and normalize_name(other) != key
        }
        raise InputError(f"{name!r} does not meet {cross_street!r}. It meets: {', '.join(sorted(cross_streets))}.")
    return junctions


def _find_path(graph: nx.MultiDiGraph, start: int, end: int) -> list[int]:
    return [
        min(graph[source][target], key=lambda edge: graph[source][target][edge]["weight"])
        for source, target in pairwise(nx.shortest_path(graph, start, end, weight="weight"))
    ]
