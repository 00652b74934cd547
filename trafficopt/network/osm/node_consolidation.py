"""Consolidates the OSM nodes that form one physical junction.

Separate nodes would produce edges that are too short to store a car, which cause congestion in the simulation only.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
from scipy.spatial.distance import pdist

from trafficopt.network.arrays import Floats
from trafficopt.network.model import RANK
from trafficopt.network.osm.way_segments import WaySegment, count_degrees

_MAX_MERGE_LENGTH_M = 18.0
_MAX_SIGNAL_MERGE_LENGTH_M = 35.0
_MAX_DIAMETER_M = 45.0
_MAX_SIGNAL_DIAMETER_M = 60.0
_MAX_STOP_LINE_DISTANCE_M = 35.0
_MAX_RING_CIRCUMFERENCE_M = 220.0


@dataclass(frozen=True)
class ConsolidatedNodes:
    """The junctions as groups of OSM nodes, and the segments between them and inside them."""

    groups: list[list[int]]
    has_signal: list[bool]
    ring_lanes: list[int]
    outer_segments: list[WaySegment]
    inner_segments: list[WaySegment]

    @cached_property
    def junction_by_node(self) -> dict[int, int]:
        return {node: junction for junction, nodes in enumerate(self.groups) for node in nodes}


def find_roundabouts(segments: list[WaySegment]) -> Iterator[tuple[list[int], list[WaySegment]]]:
    """Yield the sorted end nodes and the segments of each connected roundabout."""
    graph = nx.MultiGraph([(*segment.ends, {"segment": segment}) for segment in segments if segment.street.roundabout])
    for nodes in map(sorted, nx.connected_components(graph)):
        yield nodes, [segment for _, _, segment in graph.edges(nodes, data="segment")]


def consolidate_nodes(
    segments: list[WaySegment], positions: Mapping[int, Floats], signal_nodes: set[int]
) -> ConsolidatedNodes:
    """Merge the ends of the shortest segments first, while the junction's diameter stays within its limit.

    A small roundabout becomes one junction: mesoscopic SUMO admits cars to a ring until it is full and gridlocked.
    """
    degrees = count_degrees(segment.ends for segment in segments)
    signalised_nodes = _find_signalised_nodes(segments, positions, signal_nodes, degrees)
    unmergeable_nodes = {
        node
        for segment in segments
        if segment.street.roundabout or (RANK[segment.street.road_class] >= RANK["trunk"] and not segment.street.link)
        for node in segment.ends
    } - signalised_nodes
    group_by_node = {node: [node] for node in degrees}
    ring_lanes: dict[int, int] = {}
    for ring_nodes, ring_segments in find_roundabouts(segments):
        if sum(segment.length_m for segment in ring_segments) <= _MAX_RING_CIRCUMFERENCE_M:
            group_by_node |= dict.fromkeys(ring_nodes, ring_nodes)
            ring_lanes |= dict.fromkeys(ring_nodes, max(segment.street.lanes[0] for segment in ring_segments))
            unmergeable_nodes.update(ring_nodes)
    short_segments = (segment for segment in segments if segment.length_m <= _MAX_SIGNAL_MERGE_LENGTH_M)
    for segment in sorted(short_segments, key=lambda segment: segment.length_m):
        first, second = (group_by_node[node] for node in segment.ends)
        has_signal = not signalised_nodes.isdisjoint(first) and not signalised_nodes.isdisjoint(second)
        if (
            segment.length_m <= (_MAX_SIGNAL_MERGE_LENGTH_M if has_signal else _MAX_MERGE_LENGTH_M)
            and first is not second
            and unmergeable_nodes.isdisjoint(segment.ends)
        ):
            merged_nodes = first + second
            diameter_m = pdist([positions[node] for node in merged_nodes]).max()
            if diameter_m <= (_MAX_SIGNAL_DIAMETER_M if has_signal else _MAX_DIAMETER_M):
                group_by_node |= dict.fromkeys(merged_nodes, merged_nodes)
    outer_segments, inner_segments = [], []
    for segment in segments:
        start, end = segment.ends
        if group_by_node[start] is not group_by_node[end]:
            outer_segments.append(segment)
        elif segment.length_m <= _MAX_SIGNAL_DIAMETER_M or (segment.street.roundabout and start in ring_lanes):
            inner_segments.append(segment)
        elif len(segment.shape) > 2:  # a loop is split at a new node, as SUMO has no edge that ends where it starts
            middle_node, middle_index = -len(group_by_node) - 1, len(segment.shape) // 2
            group_by_node[middle_node] = [middle_node]
            outer_segments += [
                WaySegment(segment.street, (start, middle_node), segment.shape[: middle_index + 1], segment.ways),
                WaySegment(segment.street, (middle_node, end), segment.shape[middle_index:], segment.ways),
            ]
    outer_nodes = {node for segment in outer_segments for node in segment.ends}
    groups = [nodes for node, nodes in group_by_node.items() if node == nodes[0] and not outer_nodes.isdisjoint(nodes)]
    return ConsolidatedNodes(
        groups,
        [not signalised_nodes.isdisjoint(nodes) for nodes in groups],
        [ring_lanes.get(nodes[0], 0) for nodes in groups],
        outer_segments,
        inner_segments,
    )


def _find_signalised_nodes(
    segments: list[WaySegment], positions: Mapping[int, Floats], signal_nodes: set[int], degrees: Mapping[int, int]
) -> set[int]:
    """Return the junction nodes that have a signal on them or at a stop line upstream. Other signals are crossings."""
    signalised_nodes = {node for node in signal_nodes if degrees[node] > 2}
    for segment in segments:
        for signal_node in signal_nodes.intersection(segment.nodes) - signalised_nodes:
            distances_m = {
                node: float(np.hypot(*(positions[node] - positions[signal_node])))
                for node, lane_count in zip(segment.ends[::-1], segment.street.lanes, strict=True)
                if lane_count and degrees[node] > 2
            }
            if distances_m and min(distances_m.values()) <= _MAX_STOP_LINE_DISTANCE_M:
                signalised_nodes.add(min(distances_m, key=distances_m.__getitem__))
    return signalised_nodes
