"""Diverts a bus round the edges and movements that a network state closes."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.network.buses.services import BusLeg
from trafficopt.network.closures import Closure, build_distance_matrix
from trafficopt.network.model import RANK, Network
from trafficopt.network.state import NetworkState

_SIDE_STREET_FACTOR = 2.0  # a diversion uses a residential street only where that halves the distance
_U_TURN_COST_M = 5000.0  # a bus turns round in a street only where it has no other route
_MAX_BYPASSED_EDGES = 8  # open ones, on each side of an interruption


class Bypass(NamedTuple):
    """The edges `path` replace those of a route from index `first` to index `last`. Both have the same end edges."""

    first: int
    last: int
    path: list[int]
    added_m: float  # negative for a shortcut


class DivertedLeg(NamedTuple):
    leg: BusLeg
    bypasses: list[Bypass]


def build_access_state(state: NetworkState) -> NetworkState:
    """Return `state` for buses and emergency vehicles, which keep the streets closed only to through traffic."""
    if not (edges := np.flatnonzero(state.closure == Closure.THROUGH_TRAFFIC).tolist()):
        return state
    return state.apply({"lanes": {edge: state.network.base_state.lanes.item(edge) for edge in edges}})


def build_diversion_costs(state: NetworkState, *, allows_u_turns: bool = False) -> csr_array:
    """Return the cost of each open movement for a diverted bus, in metres of main road, by entry and exit edge."""
    network, movements = state.network, state.network.movements
    factors = np.where(network.rank < RANK["tertiary"], _SIDE_STREET_FACTOR, 1.0)
    costs = csr_array(build_distance_matrix(network, state.is_open).multiply(factors))
    is_reversal = movements.is_u_turn | (movements.exit == movements.entry ^ 1)  # also a SUMO model's own turnarounds
    is_u_turn = state.is_open & is_reversal & (state.ring_lanes == 0)[network.target[movements.entry]]
    return costs if allows_u_turns else costs + _U_TURN_COST_M * build_distance_matrix(network, is_u_turn).sign()


def trace_path(predecessors: Ints, start: int, end: int) -> list[int]:
    """Return the path from edge `start` to edge `end` in the result of `dijkstra`; empty if there is none."""
    path = [end]
    while path[-1] != start and path[-1] >= 0:
        path.append(predecessors.item(path[-1]))
    return path[::-1] if path[-1] == start else []


def list_movements(network: Network, edges: Ints) -> Ints:
    """Return the movement between each two consecutive `edges`."""
    return np.array([network.get_movement(*turn) for turn in pairwise(edges.tolist())], dtype=int)


def find_bypasses(
    network: Network, costs: csr_array, edges: Ints, length_m: Floats, is_closed_turn: Flags
) -> list[Bypass] | None:
    """Return the bypasses of the route `edges` in order, or None if one of its closed turns has none.

    `costs` are from `build_diversion_costs`. `length_m` is by index in `edges`, in which -1 is an edge that is closed
    to cars. A bypass replaces as little of the route as possible.
    """
    closed_turns, ends_m, bypasses = np.flatnonzero(is_closed_turn), length_m.cumsum(), []
    interruptions = np.split(closed_turns, np.flatnonzero(np.diff(closed_turns) > 2 * _MAX_BYPASSED_EDGES + 1) + 1)
    indices = np.flatnonzero(edges >= 0)
    for turns in interruptions if len(closed_turns) else []:
        starts = indices[(indices >= turns[0] - _MAX_BYPASSED_EDGES) & (indices <= turns[0])]
        ends = indices[(indices > turns[-1]) & (indices <= turns[-1] + 1 + _MAX_BYPASSED_EDGES)]
        distances_m, predecessors = dijkstra(costs, indices=edges[starts], return_predecessors=True)
        is_loop = edges[starts, None] == edges[ends]  # its bypass would have a single edge
        distances_m = np.where(is_loop, np.inf, distances_m[:, edges[ends]])
        totals_m = distances_m + ends_m[ends] - ends_m[starts, None]
        if np.isinf(totals_m.min(initial=np.inf)):
            return None
        row, column = np.unravel_index(totals_m.argmin(), totals_m.shape)
        first, last = starts.item(row), ends.item(column)
        path = trace_path(predecessors[row], edges.item(first), edges.item(last))
        added_m = network.length_m[path[1:-1]].sum() - length_m[first + 1 : last].sum()
        bypasses.append(Bypass(first, last, path, float(added_m)))
    return bypasses


def compute_shortcut_m(bypasses: Iterable[Bypass]) -> float:
    """Return the metres that `bypasses` save where they are shorter than the parts that they replace."""
    return sum(max(-bypass.added_m, 0.0) for bypass in bypasses)


def divert_leg(state: NetworkState, costs: csr_array, leg: BusLeg) -> DivertedLeg | None:
    """Return `leg`, whose first and last edge are open, on the open movements of `state`; None if that is impossible.

    `costs` are from `build_diversion_costs`. A diversion has as many stops as the part that it replaces.
    """
    network = state.network
    is_closed_turn = ~state.is_open[list_movements(network, leg.edges)]
    if (bypasses := find_bypasses(network, costs, leg.edges, network.length_m[leg.edges], is_closed_turn)) is None:
        return None
    for first, last, path, _ in reversed(bypasses):
        stop_indices = np.linspace(0, len(path), leg.stop_counts[first + 1 : last].sum() + 2)[1:-1].astype(int)
        stop_counts, stop_positions = np.bincount(stop_indices, minlength=len(path)), np.full(len(path), 0.5)
        for index, kept in ((0, first), (-1, last)):
            stop_counts[index] += leg.stop_counts[kept]
            stop_positions[index] = leg.stop_positions[kept] or 0.5
        parts = (leg.edges, path), (leg.stop_counts, stop_counts), (leg.stop_positions, stop_positions)
        leg = BusLeg(*(np.concatenate([old[:first], new, old[last + 1 :]]) for old, new in parts))
    return DivertedLeg(leg, bypasses)
