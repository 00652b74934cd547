"""The consequences of closing streets: the edges that become unusable, and the substitutes for trip ends."""

from collections.abc import Iterable
from enum import IntEnum
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trafficopt.network.arrays import Flags, Ints
from trafficopt.network.model import Network
from trafficopt.network.reachability import build_turn_matrix, find_core_edges
from trafficopt.network.state import NetworkState

# The SUMO vehicle classes that may use a street which is closed to through traffic.
ACCESS_CLASSES = frozenset(
    {"pedestrian", "bicycle", "bus", "coach", "tram", "taxi", "emergency", "authority", "ignoring"}
)
_OUTSIDE_CORE_PENALTY_M = 1e7  # an edge outside the core may lack a route to or from the trip's other end
_SUBSTITUTES = WeakKeyDictionary[Network, dict[frozenset[int], dict[int, tuple[int, int]]]]()


class Closure(IntEnum):
    """The values of `NetworkState.closure`. An edge with a closure has no car lane."""

    NONE = 0
    THROUGH_TRAFFIC = 1  # open to `ACCESS_CLASSES`
    ALL_TRAFFIC = 2


def extend_closure(state: NetworkState, edges: Iterable[int]) -> list[int]:
    """Return `edges` and, transitively, the edges that lose their last entry or their last exit if those close.

    The edges at which traffic enters or leaves a SUMO model are never added.
    """
    closed_edges, is_connected = set(edges), _find_connected_edges(state)
    while True:
        remains_connected = _find_connected_edges(_remove_lanes(state, closed_edges))
        if not (stubs := set(np.flatnonzero(is_connected & ~remains_connected).tolist()) - closed_edges):
            return sorted(closed_edges)
        closed_edges |= stubs


def find_substitute_edges(state: NetworkState) -> dict[int, tuple[int, int]]:
    """Return two substitutes by each of `state.relocated_edges` whose street has no open direction left.

    They are the nearest open edges downstream and upstream; the second is -1 if only one exists. They depend on no
    other edit, so no plan gains by moving them.
    """
    if not (closed_edges := state.relocated_edges):
        return {}
    substitutes = _SUBSTITUTES.setdefault(state.network, {})
    if closed_edges not in substitutes:
        substitutes[closed_edges] = _compute_substitute_edges(state.network, closed_edges)
    return substitutes[closed_edges]


def build_distance_matrix(network: Network, is_selected: Flags) -> csr_array:
    """Return the matrix of the movements `is_selected`. An element is the metres between two edges' midpoints."""
    entry, exit = (edges[is_selected].astype(np.int32) for edges in (network.movements.entry, network.movements.exit))
    distance_m = (network.length_m[entry] + network.length_m[exit]) / 2
    return csr_array((distance_m, (entry, exit)), shape=(len(network.source),) * 2)


def _compute_substitute_edges(network: Network, closed_edges: frozenset[int]) -> dict[int, tuple[int, int]]:
    base, movements = network.base_state, network.movements
    state = _remove_lanes(base, closed_edges)
    edges = [edge for edge in sorted(closed_edges) if not state.lanes[edge ^ 1]]
    if not edges:
        return {}
    is_closed = state.lanes == 0
    penalty_m = np.where(is_closed, np.inf, _OUTSIDE_CORE_PENALTY_M * ~find_core_edges(build_turn_matrix(state)))

    def find_nearest(matrix: csr_array) -> Ints:
        distances_m = dijkstra(matrix, indices=edges) + penalty_m
        return np.where(np.isfinite(distances_m.min(axis=1)), distances_m.argmin(axis=1), -1)

    downstream = find_nearest(build_distance_matrix(network, base.is_open & is_closed[movements.entry]))
    upstream = find_nearest(build_distance_matrix(network, base.is_open & is_closed[movements.exit]).T)
    return {
        edge: (first, second) if first >= 0 else (second, -1)
        for edge, first, second in zip(edges, downstream.tolist(), upstream.tolist(), strict=True)
        if max(first, second) >= 0
    }


def _remove_lanes(state: NetworkState, edges: Iterable[int]) -> NetworkState:
    return state.apply({"lanes": dict.fromkeys(edges, 0)})


def _find_connected_edges(state: NetworkState) -> Flags:
    """Return, by edge, whether an open movement enters it and one leaves it."""
    movements, edge_count = state.network.movements, len(state.lanes)
    exit_counts, entry_counts = (
        np.bincount(edges[state.is_open], minlength=edge_count) for edges in (movements.entry, movements.exit)
    )
    return (exit_counts > 0) & (entry_counts > 0)
