"""The initial state of a network as the arrays that the impact kernels read."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from trafficopt.network.arrays import Flags, Ints
from trafficopt.network.model import RANK, Network
from trafficopt.network.movements import MovementTable
from trafficopt.network.reachability import build_turn_matrix
from trafficopt.network.sections import MAX_BEND_DEG, find_continuations
from trafficopt.network.turns import STRAIGHT_DEG
from trafficopt.rules.paths import MAX_COST, SearchGraph
from trafficopt.rules.segment_attributes import SegmentAttributes

TICKS_PER_S = 10


class StateArrays(NamedTuple):
    """The arrays of a `NetworkState` that the kernels read, as writable copies."""

    lanes: Ints  # by edge
    is_open: Flags  # by movement
    is_banned: Flags


class EmergencyRoutes(NamedTuple):
    """The fastest routes in the initial state between each segment and its nearest hospital or fire station."""

    graph: SearchGraph
    is_used: Flags  # by movement: whether it is on one of the routes
    remaining_ticks: Ints  # by edge: the travel time of the route after it


class NetworkArrays(NamedTuple):
    """The inputs of the kernels that do not depend on the plan."""

    base: StateArrays
    movements: MovementTable
    is_u_turn: Flags  # by movement; unlike that of `movements`, false at a roundabout
    ring_lanes: Ints  # by junction
    source: Ints  # by edge, like the next four
    has_bus_route: Flags
    is_acyclic: Flags  # in a SUMO model and on no cycle, so any detour leaves the model
    continuation: Ints  # the next edge of the same street, or -1
    ends_at_main_junction: Flags  # at a signal, or where another main road meets its street
    graph: SearchGraph  # costs are metres
    hospital_routes: EmergencyRoutes
    fire_routes: EmergencyRoutes


def build_network_arrays(network: Network, attributes: SegmentAttributes) -> NetworkArrays:
    state, table, xy = network.initial_state, network.movements, network.junction_xy
    source, target = network.source.astype(np.int64), network.target.astype(np.int64)
    # No edge is shorter than the straight line between its junctions, so the A* heuristic is admissible.
    length_m = np.ceil(np.maximum(network.length_m, np.hypot(*(xy[source] - xy[target]).T))).astype(np.int64)
    forward = SearchGraph(
        first_movement=table.first_movement,
        movements=np.arange(len(table.exit)),
        next_edge=table.exit,
        next_junction=target,
        edge_cost=length_m,
        is_goal=np.zeros(len(source), dtype=bool),
        heuristic=np.zeros(len(xy), dtype=np.int64),
        junction_xy=xy,
    )
    backward = forward._replace(
        first_movement=np.searchsorted(np.sort(table.exit), np.arange(len(source) + 1)),
        movements=np.argsort(table.exit, kind="stable"),
        next_edge=table.entry,
        next_junction=source,
    )
    continuation = _find_street_continuations(network)
    return NetworkArrays(
        base=StateArrays(state.lanes.astype(np.int64), state.is_open.copy(), state.is_banned.copy()),
        movements=table,
        is_u_turn=table.is_u_turn & (state.ring_lanes == 0)[target[table.entry]],
        ring_lanes=state.ring_lanes.copy(),
        source=source,
        has_bus_route=attributes.has_bus_route,
        is_acyclic=_find_acyclic_edges(network) & (network.sumo is not None),
        continuation=continuation,
        ends_at_main_junction=_find_main_junction_entries(network, continuation),
        graph=forward,
        hospital_routes=_find_emergency_routes(network, forward, table.entry, attributes.has_hospital),
        fire_routes=_find_emergency_routes(network, backward, table.exit, attributes.has_fire_station),
    )


def _find_acyclic_edges(network: Network) -> Flags:
    """Return, by edge, whether neither direction of its segment is on a cycle."""
    _, components = connected_components(build_turn_matrix(network.initial_state), connection="strong")
    return np.repeat((np.bincount(components)[components] == 1).reshape(-1, 2).all(axis=1), 2)


def _find_emergency_routes(
    network: Network, graph: SearchGraph, previous_edge: Ints, has_station: Flags
) -> EmergencyRoutes:
    """`previous_edge` is the edge before each movement in the direction of `graph`. `has_station` is by segment."""
    state, edge_count = network.initial_state, len(network.source)
    edge_ticks = np.ceil(TICKS_PER_S * network.length_m / state.speed_mps).astype(np.int64)
    graph = graph._replace(edge_cost=edge_ticks, is_goal=np.repeat(has_station, 2))
    if not len(goals := np.flatnonzero(graph.is_goal & (state.lanes > 0))):
        return EmergencyRoutes(graph, np.zeros_like(state.is_open), np.zeros(edge_count, dtype=np.int64))
    rows, columns = (edges[state.is_open].astype(np.int32) for edges in (graph.next_edge, previous_edge))
    reverse_matrix = csr_array((edge_ticks[columns], (rows, columns)), shape=(edge_count, edge_count))
    distances, successors, _ = dijkstra(reverse_matrix, indices=goals, min_only=True, return_predecessors=True)
    route_ticks = np.minimum(distances, MAX_COST).astype(np.int64)
    is_on_route = np.zeros(edge_count, dtype=bool)
    edges = 2 * np.arange(edge_count // 2) + route_ticks.reshape(-1, 2).argmin(
        axis=1
    )  # each segment's faster direction
    while len(edges):
        is_on_route[edges] = True
        edges = np.unique(successors[edges])
        edges = edges[(edges >= 0) & ~is_on_route[np.maximum(edges, 0)]]
    heuristic = np.full(len(graph.heuristic), MAX_COST)
    np.minimum.at(heuristic, graph.next_junction[np.arange(edge_count) ^ 1], np.where(graph.is_goal, 0, route_ticks))
    is_used = state.is_open & is_on_route[previous_edge] & (successors[previous_edge] == graph.next_edge)
    return EmergencyRoutes(graph._replace(heuristic=heuristic), is_used, route_ticks - edge_ticks)


def _find_street_continuations(network: Network) -> Ints:
    """Return, by edge, the next edge of the same street, whichever directions are open."""

    def get_max_bend_deg(arm: int, other_arm: int, arm_count: int) -> float:
        first, second = network.get_street(arm), network.get_street(other_arm)
        if arm_count == 2:
            return math.inf
        if (first.name, first.roundabout, first.link) != (second.name, second.roundabout, second.link):
            return 0
        return MAX_BEND_DEG if first.name else STRAIGHT_DEG * (first.road_class == second.road_class)

    return np.array(find_continuations(network, get_max_bend_deg))


def _find_main_junction_entries(network: Network, continuation: Ints) -> Flags:
    is_main_road = (network.rank >= RANK["tertiary"]).astype(int)
    main_arm_count = np.bincount(network.source, is_main_road, len(network.junctions))[network.target]
    cross_arm_count = main_arm_count - is_main_road - np.where(continuation >= 0, is_main_road[continuation], 0)
    return network.initial_state.has_signal[network.target] | (cross_arm_count > 0)
