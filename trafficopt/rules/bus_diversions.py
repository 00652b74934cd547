"""Finds the bus lines that a closure interrupts, and a diversion for each."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import dropwhile

import numpy as np
from scipy.sparse.csgraph import dijkstra

from trafficopt.demand.bus_diversions import BusDiverter
from trafficopt.demand.sumo_demand import name_fixed_route
from trafficopt.demand.trips import Trips
from trafficopt.network.buses.diversions import Bypass, build_diversion_costs, divert_leg, trace_path
from trafficopt.network.closures import build_distance_matrix
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState
from trafficopt.rules.check_result import BusDiversion


def list_bus_diversions(state: NetworkState, closed_edges: Collection[int], trips: Trips) -> list[BusDiversion]:
    """Return a diversion in `state` for each line and direction that uses one of `closed_edges`.

    Where a simulated bus is diverted, this is the diversion that it takes.
    """
    network, movements, diversions = state.network, state.network.movements, []
    costs = build_diversion_costs(state, allows_u_turns=True)
    bypasses_by_line = _find_simulated_bypasses(state, closed_edges, trips)
    for line, line_edges in network.features.bus_routes.items():
        if not (interrupted_edges := [edge for edge in line_edges if edge in closed_edges]):
            continue
        street = network.get_label(interrupted_edges[0])
        line_diversions = [
            BusDiversion(line, street, _list_street_names(network, path[1:-1] or path), round(added_m))
            for _, _, path, added_m in bypasses_by_line.get(line, ())
        ]
        is_on_line = np.isin(movements.entry, line_edges) & np.isin(movements.exit, line_edges) & ~movements.is_u_turn
        for start, end, closed_m in (
            () if line_diversions else iterate_closed_paths(state, interrupted_edges, is_on_line)
        ):
            if path := trace_path(dijkstra(costs, indices=start, return_predecessors=True)[1], start, end):
                line_diversions.append(_build_diversion(network, line, street, path, closed_m))
        diversions += list(dict.fromkeys(line_diversions)) or [BusDiversion(line, street, (), None)]
    return diversions


def _find_simulated_bypasses(
    state: NetworkState, closed_edges: Collection[int], trips: Trips
) -> Mapping[str, list[Bypass]]:
    """Return the bypasses of `closed_edges` by the line's key in `MapFeatures.bus_routes`."""
    costs, diverter, closed_set = build_diversion_costs(state), BusDiverter(state, trips), set(closed_edges)
    routes = [
        (service.name, leg.edges.tolist(), diverted.bypasses)
        for service in state.network.features.bus_services
        for leg in service.legs
        if not closed_set.isdisjoint(leg.edges.tolist()) and (diverted := divert_leg(state, costs, leg))
    ] + [
        (name_fixed_route(vehicle, trips.fleet[vehicle.type_index].sumo_class), vehicle.edges, bus.bypasses)
        for vehicle in trips.fixed_vehicles
        if not closed_set.isdisjoint(vehicle.edges) and (bus := diverter.divert_vehicle(vehicle))
    ]
    bypasses_by_line = defaultdict[str, list[Bypass]](list)
    for line, edges, bypasses in routes:
        bypasses_by_line[line] += [
            bypass for bypass in bypasses if not closed_set.isdisjoint(edges[bypass.first : bypass.last])
        ]
    return bypasses_by_line


def iterate_closed_paths(
    state: NetworkState, closed_edges: Collection[int], is_usable: np.ndarray | bool = True
) -> Iterator[tuple[int, int, float]]:
    """Yield the pairs of open edges that were linked through `closed_edges`, with the metres between their midpoints.

    The links consist of the movements `is_usable` that are open in the initial state.
    """
    network, movements = state.network, state.network.movements
    is_usable = is_usable & network.initial_state.is_open
    enters_closure = is_usable & np.isin(movements.exit, list(closed_edges)) & (state.lanes[movements.entry] > 0)
    is_from_closed_edge = is_usable & (state.lanes[movements.entry] == 0)
    for start in np.unique(movements.entry[enters_closure]).tolist():
        matrix = build_distance_matrix(network, is_from_closed_edge | (enters_closure & (movements.entry == start)))
        distances_m = dijkstra(matrix, indices=start)
        for end in np.flatnonzero(np.isfinite(distances_m) & (state.lanes > 0)).tolist():
            if end >> 1 != start >> 1:
                yield start, end, distances_m.item(end)


def _build_diversion(network: Network, line: str, street: str, path: list[int], closed_m: float) -> BusDiversion:
    """Where `path` doubles back along the line, the bus leaves or rejoins the line at the far end of that part."""
    line_edges, length_m = set(network.features.bus_routes[line]), network.length_m
    edges = path[1:-1]
    for _ in range(2):  # once from each end
        edges = list(dropwhile(lambda edge: edge ^ 1 in line_edges, edges))[::-1]
    edges = edges or path[1:-1]
    bypassed_m = closed_m - length_m[[path[0], path[-1]]].sum() / 2 + length_m[path[1:-1]].sum() - length_m[edges].sum()
    return BusDiversion(line, street, _list_street_names(network, edges), round(length_m[edges].sum() - bypassed_m))


def _list_street_names(network: Network, edges: list[int]) -> tuple[str, ...]:
    names = [name for edge in edges if (name := network.get_street(edge).name)] or map(network.get_label, edges)
    return tuple(dict.fromkeys(names))
