"""Converts an OSMnx graph's directed edges to street segments that run from one junction to the next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from trafficopt.network.arrays import Floats
from trafficopt.network.lines import build_lines
from trafficopt.network.model import CoordinateSystem, Street
from trafficopt.network.osm.access import is_blocking_barrier
from trafficopt.network.osm.elements import Tags
from trafficopt.network.osm.extract import Extract
from trafficopt.network.osm.tags import format_tags, get_road_class, read_street, reverse_street, runs_against_way

_MAX_RING_PERIMETER_M = 500.0
_MIN_SQUARE_PERIMETER_M = 250.0

type _GraphEdge = tuple[int, int, int]  # source node, target node and key


@dataclass(frozen=True, eq=False)
class WaySegment:
    """A street between two OSM nodes."""

    street: Street
    nodes: tuple[int, ...]
    shape: Floats
    ways: tuple[tuple[int, bool], ...]  # each way's id, and whether it is drawn in the segment's direction
    is_open: bool = True

    @cached_property
    def length_m(self) -> float:
        chords = self.shape[1:] - self.shape[:-1]
        return float(np.hypot(chords[:, 0], chords[:, 1]).sum())

    @cached_property
    def ends(self) -> tuple[int, int]:
        return self.nodes[0], self.nodes[-1]

    def replace_street(self, **changes: Any) -> WaySegment:
        """Return a copy whose `street` has the field values in `changes`."""
        return replace(self, street=replace(self.street, **changes))

    def reverse_direction(self) -> WaySegment:
        """Return the same segment, oriented from its last node to its first."""
        ways = tuple((way, not is_forward) for way, is_forward in self.ways[::-1])
        return WaySegment(reverse_street(self.street), self.nodes[::-1], self.shape[::-1], ways, self.is_open)


@dataclass(frozen=True, slots=True, eq=False)
class _RawSegment:
    """Part of one way, before its tags are interpreted."""

    tags: Tags
    ways: tuple[int, ...]
    nodes: tuple[int, ...]
    shape: Floats


def count_degrees(node_pairs: Iterable[tuple[int, int]]) -> Counter[int]:
    """Return how often each node occurs in `node_pairs`, in order of first occurrence."""
    return Counter(node for pair in node_pairs for node in pair)


def read_segments(
    extract: Extract,
    coordinate_system: CoordinateSystem,
    positions: Mapping[int, Floats],
    lanes_by_name: Mapping[str, int],
) -> list[WaySegment]:
    """Return the ways of `extract`, split wherever they meet. `positions` are the nodes' coordinates in metres."""
    raw_segments = list(_split_ways(extract, coordinate_system, positions))
    ring_indices = _find_untagged_roundabouts(raw_segments, is_clockwise=extract.context.drives_on_left)
    barriers = {
        node
        for node, attributes in extract.graph.nodes.items()
        if "barrier" in attributes and is_blocking_barrier(format_tags(attributes), extract.context)
    }

    @cache
    def get_street(tag_items: tuple[tuple[str, str], ...], is_ring: bool) -> Street:
        return read_street(dict(tag_items), extract.context, is_ring=is_ring, lanes_by_name=lanes_by_name)

    segments = []
    for index, raw in enumerate(raw_segments):
        street = get_street(tuple(item for item in raw.tags.items() if item[0] != "osmid"), index in ring_indices)
        ways = tuple((way, not runs_against_way(raw.tags)) for way in raw.ways)
        is_open = any(street.lanes) and barriers.isdisjoint(raw.nodes[1:-1])
        segments.append(WaySegment(street, raw.nodes, raw.shape, ways, is_open))
    # A way is often split at its bollard. The shorter of the two open segments that meet there is closed.
    closed_indices = {
        min(indices, key=lambda index: segments[index].length_m)
        for node, indices in _index_open_segments(segments).items()
        if node in barriers and len(indices) == 2
    }
    return [
        replace(segment, is_open=False) if index in closed_indices else segment
        for index, segment in enumerate(segments)
    ]


def merge_segments(segments: list[WaySegment], protected_nodes: set[int]) -> list[WaySegment]:
    """Merge open segments with equal traffic attributes at each node of degree 2 that is not in `protected_nodes`."""
    segment_by_index, indices_by_node = dict(enumerate(segments)), _index_open_segments(segments)
    for node, indices in indices_by_node.items():
        if len(indices) != 2 or indices[0] == indices[1] or node in protected_nodes:
            continue
        first, second = (segment_by_index[index] for index in indices)
        first = first if first.nodes[-1] == node else first.reverse_direction()
        second = second if second.nodes[0] == node else second.reverse_direction()
        if first.nodes[0] == second.nodes[-1] or _get_merge_key(first.street) != _get_merge_key(second.street):
            continue
        incoming, outgoing = first.shape[-1] - first.shape[-2], second.shape[1] - second.shape[0]
        if not all(first.street.lanes) and incoming @ outgoing < -0.5 * np.hypot(*incoming) * np.hypot(*outgoing):
            continue  # the two carriageways at the end of a divided road
        segment_by_index[indices[0]] = _concatenate_segments(first, second)
        del segment_by_index[indices[1]]
        far_end_indices = indices_by_node[second.nodes[-1]]
        far_end_indices[far_end_indices.index(indices[1])] = indices[0]
    return [
        segment if segment.street.lanes[0] else segment.reverse_direction() for segment in segment_by_index.values()
    ]


def _index_open_segments(segments: list[WaySegment]) -> dict[int, list[int]]:
    """Return the indices of the open segments that end at each node. A loop is listed twice."""
    indices_by_node = defaultdict(list)
    for index, segment in enumerate(segments):
        for node in segment.ends if segment.is_open else ():
            indices_by_node[node].append(index)
    return indices_by_node


def _get_merge_key(street: Street) -> tuple[object, ...]:
    speeds = tuple(speed for speed, lane_count in zip(street.speed_mps, street.lanes, strict=True) if lane_count)
    return street.name, street.road_class, street.link, street.lanes, street.bus_lanes, street.roundabout, speeds


def _concatenate_segments(first: WaySegment, second: WaySegment) -> WaySegment:
    """Return `first` followed by `second`. Where their attributes differ, the more conservative value applies."""
    upstream, downstream = first.street, second.street
    street = replace(
        upstream,
        lanes_basis=min(upstream.lanes_basis, downstream.lanes_basis),
        speed_basis=min(upstream.speed_basis, downstream.speed_basis),
        width_m=min(upstream.width_m, downstream.width_m) if upstream.width_m and downstream.width_m else None,
        divided=upstream.divided or downstream.divided,
        turn_lanes=(
            downstream.turn_lanes[0] or upstream.turn_lanes[0],
            upstream.turn_lanes[1] or downstream.turn_lanes[1],
        ),
        right_of_way=(downstream.right_of_way[0], upstream.right_of_way[1]),
        tram=upstream.tram or downstream.tram,
        cycle_lane=upstream.cycle_lane or downstream.cycle_lane,
        alternating=upstream.alternating or downstream.alternating,
    )
    ways = first.ways + second.ways[first.ways[-1] == second.ways[0] :]
    return WaySegment(street, first.nodes + second.nodes[1:], np.concatenate([first.shape, second.shape[1:]]), ways)


def _split_ways(
    extract: Extract, coordinate_system: CoordinateSystem, positions: Mapping[int, Floats]
) -> Iterator[_RawSegment]:
    # An edge of a simplified graph may belong to several ways, so the key is a tuple of way ids.
    edges_by_ways: dict[tuple[int, ...], dict[_GraphEdge, dict[str, Any]]] = defaultdict(dict)
    undirected_keys = set()
    # A two-way street has two edges. The one in the way's drawing direction sorts first and is used.
    graph_edges = sorted(extract.graph.edges(keys=True, data=True), key=lambda edge: edge[3].get("reversed") is True)
    for u, v, key, attributes in graph_edges:
        osmid = attributes.get("osmid", 0)
        ways = tuple(sorted(osmid)) if isinstance(osmid, list) else (osmid,)
        undirected_key = (min(u, v), max(u, v), ways, round(attributes.get("length", 0.0), 1))
        if undirected_key not in undirected_keys:
            undirected_keys.add(undirected_key)
            edges_by_ways[ways][u, v, key] = attributes
    tags = {ways: format_tags(next(iter(edges.values()))) for ways, edges in edges_by_ways.items()}
    roads = {ways: edges for ways, edges in sorted(edges_by_ways.items()) if get_road_class(tags[ways])}
    degrees = count_degrees((u, v) for edges in roads.values() for u, v, _ in edges)
    for ways, edges in roads.items():
        for chain in _find_edge_chains(list(edges), degrees):
            points = [positions[chain[0][0]]]
            for edge in chain:
                if "geometry" in edges[edge]:
                    points.extend(coordinate_system.to_metres(np.array(edges[edge]["geometry"].coords))[1:])
                else:
                    points.append(positions[edge[1]])
            yield _RawSegment(tags[ways], ways, (chain[0][0], *(edge[1] for edge in chain)), np.array(points))


def _find_edge_chains(edges: list[_GraphEdge], degrees: Mapping[int, int]) -> Iterator[list[_GraphEdge]]:
    """Yield the maximal sequences of `edges` whose interior nodes have degree 2."""
    targets = {v for _, v, _ in edges}
    successor_by_node = {edge[0]: edge for edge in edges if degrees[edge[0]] == 2 and edge[0] in targets}
    for first_edge in sorted(edge for edge in edges if edge[0] not in successor_by_node):
        chain = [first_edge]
        while chain[-1][1] in successor_by_node:
            chain.append(successor_by_node.pop(chain[-1][1]))
        yield chain


def _find_untagged_roundabouts(segments: list[_RawSegment], *, is_clockwise: bool) -> set[int]:
    """Return the indices of segments that enclose a small, round face and are drawn in the circulating direction."""
    index_by_chord = {
        (*start, *end): index
        for index, segment in enumerate(segments)
        if len(segment.shape) < 80
        for start, end in pairwise(segment.shape.tolist())
    }
    faces = shapely.get_parts(shapely.polygonize(build_lines([segment.shape for segment in segments])))
    perimeters_m = shapely.length(faces)
    roundness = 4 * np.pi * shapely.area(faces) / np.maximum(perimeters_m, 1) ** 2
    ring_indices: set[int] = set()
    for face in np.flatnonzero((perimeters_m < _MAX_RING_PERIMETER_M) & (roundness > 0.7)):
        outline = list(shapely.orient_polygons(faces[face], exterior_cw=is_clockwise).exterior.coords)
        indices = [index_by_chord.get((*start, *end), -1) for start, end in pairwise(outline)]
        if -1 in indices or len(indices) < 6:
            continue
        is_single_way = len({segments[index].ways for index in indices}) == 1
        is_two_way = any(segments[index].tags.get("oneway_tag") == "no" for index in indices)
        # Many large squares also have one-way circulation, but without a roundabout's right of way.
        is_square = perimeters_m[face] > _MIN_SQUARE_PERIMETER_M and any(
            segments[index].tags.get("oneway") == "True" for index in indices
        )
        if roundness[face] > (0.7 if is_single_way else 0.9) and not is_two_way and not is_square:
            ring_indices.update(indices)
    return ring_indices
