"""Converts turn restrictions to banned pairs of edges, through the interiors of consolidated junctions.

A restriction via ways prohibits a sequence of three or more edges, which no set of banned pairs can express. So a
*state* is an edge together with the start of a prohibited sequence that led to it. Where drivers on one edge can be in
several states, each further state becomes a parallel one-way copy of that edge.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trafficopt.network.osm.extract import Restriction
from trafficopt.network.osm.node_consolidation import ConsolidatedNodes
from trafficopt.network.osm.way_segments import WaySegment

type Path = tuple[int, ...]  # consecutive edges; segment `i` has edges `2 * i` and `2 * i + 1`


@dataclass(frozen=True)
class TurnBans:
    """The segments of the network, and the turns between their edges that have no legal path."""

    segments: list[WaySegment]  # `ConsolidatedNodes.outer_segments`, then the copies
    copied_edges: list[int]  # for each copy, the edge that it duplicates
    banned_turns: frozenset[tuple[int, int]]


def find_via_nodes(segments: Sequence[WaySegment], restrictions: Sequence[Restriction]) -> set[int]:
    """Return the nodes where a restriction leaves its `from` way or enters its `to` way. Segments must end there."""
    end_nodes: dict[int, set[int]] = defaultdict(set)
    for segment in segments:
        for way, _ in segment.ways:
            end_nodes[way].update(segment.ends)
    nodes = {restriction.via_node for restriction in restrictions if restriction.via_node is not None}
    for restriction in restrictions:
        for way in restriction.via_ways:
            nodes |= end_nodes[way] & (end_nodes[restriction.from_way] | end_nodes[restriction.to_way])
    return nodes


def build_turn_bans(consolidated: ConsolidatedNodes, restrictions: Sequence[Restriction]) -> TurnBans:
    """Apply `restrictions`, and the one-way segments inside each junction, to the edges of the outer segments."""
    graph = _SegmentGraph(consolidated)
    prohibited_paths = {path for restriction in restrictions for path in graph.find_prohibited_paths(restriction)}
    # Every turn is legal at a junction that is a single node and lies on no prohibited path.
    restricted_nodes = {node for nodes in consolidated.groups if len(nodes) > 1 for node in nodes}
    restricted_nodes |= {
        graph.get_first_node(edge ^ side) for path in prohibited_paths for edge in path for side in (0, 1)
    }
    successors = _explore_states(graph, prohibited_paths, restricted_nodes)
    _remove_unused_states(graph, successors)

    edge_by_state: dict[Path, int] = {state: state[0] for state in successors if len(state) == 1}
    used_edges = set(edge_by_state.values())
    copied_edges: list[int] = []
    for state in sorted(successors.keys() - edge_by_state.keys()):
        if state[-1] in used_edges:
            edge_by_state[state] = 2 * (len(consolidated.outer_segments) + len(copied_edges))
            copied_edges.append(state[-1])
        else:
            edge_by_state[state] = state[-1]
            used_edges.add(state[-1])

    segments = list(consolidated.outer_segments)
    for edge in copied_edges:
        segments[edge >> 1] = segment = segments[edge >> 1].replace_street(via_restriction=True)
        segment = segment.reverse_direction() if edge & 1 else segment
        segments.append(segment.replace_street(lanes=(segment.street.lanes[0], 0), bus_lanes=(0, 0), alternating=False))

    allowed_turns = {
        (edge_by_state[state], edge_by_state[other])
        for state, next_states in successors.items()
        for other in next_states
    }
    leaving: dict[int, list[int]] = defaultdict(list)
    for edge, node in enumerate(node for segment in segments for node in segment.ends):
        if node in restricted_nodes:
            leaving[consolidated.junction_by_node[node]].append(edge)
    pairs = ((arm ^ 1, exit) for edges in leaving.values() for arm in edges for exit in edges)
    return TurnBans(segments, copied_edges, frozenset(pair for pair in pairs if pair not in allowed_turns))


class _SegmentGraph:
    """The edges of the segments between junctions, open or not, followed by the open edges inside junctions."""

    def __init__(self, consolidated: ConsolidatedNodes) -> None:
        self._segments = consolidated.outer_segments + consolidated.inner_segments
        self.outer_edge_count = 2 * len(consolidated.outer_segments)
        self._leaving: dict[int, list[int]] = defaultdict(list)
        self._ending_in_way: dict[int, list[int]] = defaultdict(list)
        self._first_nodes = [node for segment in self._segments for node in segment.ends]
        last_ways = (segment.ways[end][0] for segment in self._segments for end in (-1, 0))
        for edge, (node, way) in enumerate(zip(self._first_nodes, last_ways, strict=True)):
            if edge < self.outer_edge_count or self.is_open(edge):
                self._leaving[node].append(edge)
                self._ending_in_way[way].append(edge)

    def get_first_node(self, edge: int) -> int:
        return self._first_nodes[edge]

    def is_open(self, edge: int) -> bool:
        return self._segments[edge >> 1].street.lanes[edge & 1] > 0

    def get_next_edges(self, edge: int) -> list[int]:
        return self._leaving[self._first_nodes[edge ^ 1]]

    def find_prohibited_paths(self, restriction: Restriction) -> Iterator[Path]:
        """Yield the paths that `restriction` names or, if it is mandatory, each path that deviates from them."""
        paths = [
            path
            for edge in self._ending_in_way[restriction.from_way]
            for path in self._match_restriction(restriction, (edge,))
        ]
        if not restriction.is_mandatory:
            yield from paths
            return
        prefixes = {path[:length] for path in paths for length in range(1, len(path) + 1)}
        for prefix in prefixes.difference(paths):
            yield from {(*prefix, edge) for edge in self.get_next_edges(prefix[-1])} - prefixes

    def _match_restriction(self, restriction: Restriction, path: Path) -> Iterator[Path]:
        via_ways = {way for edge in path[1:] for way, _ in self._segments[edge >> 1].ways}
        is_at_end = via_ways == set(restriction.via_ways) and (
            restriction.via_node in (None, self.get_first_node(path[-1] ^ 1))
        )
        # A prohibition from a way into itself at a node bans the U-turn, not the continuation of that way.
        is_u_turn_ban = (
            restriction.from_way == restriction.to_way and not restriction.is_mandatory and not restriction.via_ways
        )
        for edge in self.get_next_edges(path[-1]):
            if (
                is_at_end
                and self._get_first_way(edge) == restriction.to_way
                and (edge == path[0] ^ 1 or not is_u_turn_ban)
            ):
                yield (*path, edge)
            elif (
                self.is_open(edge)
                and self.is_open(path[0])
                and all(way in restriction.via_ways for way, _ in self._segments[edge >> 1].ways)
                and all(edge >> 1 != earlier >> 1 for earlier in path)
            ):
                yield from self._match_restriction(restriction, (*path, edge))

    def _get_first_way(self, edge: int) -> int:
        return self._segments[edge >> 1].ways[-(edge & 1)][0]


def _explore_states(
    graph: _SegmentGraph, prohibited_paths: set[Path], restricted_nodes: set[int]
) -> dict[Path, set[Path]]:
    """Return, for each state on an outer edge, the states on outer edges that can follow it across one junction.

    The successors of an edge are omitted unless it ends at one of `restricted_nodes`.
    """
    prefixes = {path[:length] for path in prohibited_paths for length in range(2, len(path))}
    successors: dict[Path, set[Path]] = {}
    pending: list[Path] = [(edge,) for edge in range(graph.outer_edge_count)]
    while pending:
        if (origin := pending.pop()) in successors:
            continue
        successors[origin] = next_states = set()
        if graph.get_first_node(origin[-1] ^ 1) not in restricted_nodes:
            continue
        stack, visited = [origin], set()
        while stack:
            state = stack.pop()
            for edge in graph.get_next_edges(state[-1]):
                next_state: Path = (edge,)
                for index in reversed(range(len(state))):  # the longest prefix decides the state
                    if (suffix := (*state[index:], edge)) in prohibited_paths:
                        break
                    next_state = suffix if suffix in prefixes else next_state
                else:
                    if edge < graph.outer_edge_count:
                        next_states.add(next_state)
                    elif next_state not in visited and edge != state[-1] ^ 1:
                        visited.add(next_state)
                        stack.append(next_state)
        pending += [state for state in next_states if len(state) > 1]
    return successors


def _remove_unused_states(graph: _SegmentGraph, successors: dict[Path, set[Path]]) -> None:
    """On edges with several states, remove those that cannot be both entered and left other than by a U-turn."""
    states_by_edge = {state[-1]: {state[-1:]} for state in successors if len(state) > 1}
    if not states_by_edge:
        return
    predecessors: dict[Path, set[Path]] = defaultdict(set)
    for state, next_states in successors.items():
        states_by_edge.get(state[-1], set()).add(state)
        for other in next_states:
            if other[-1] in states_by_edge:
                predecessors[other].add(state)

    def is_connected(state: Path, neighbours: set[Path]) -> bool:
        return any(
            other in successors and graph.is_open(other[-1]) and other[-1] != state[-1] ^ 1 for other in neighbours
        )

    while unused_states := [
        state
        for states in states_by_edge.values()
        if len(states) > 1
        for state in sorted(states)
        if not (is_connected(state, predecessors[state]) and is_connected(state, successors[state]))
    ]:
        state = max(unused_states, key=len)  # one at a time, so that every edge keeps a state
        states_by_edge[state[-1]].remove(state)
        del successors[state]
        for other in predecessors[state] & successors.keys():
            successors[other].discard(state)
