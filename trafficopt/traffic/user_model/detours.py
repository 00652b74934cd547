"""Shortest paths on one assignment's costs, in SUMO edge ids."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trafficopt.network.closures import find_substitute_edges
from trafficopt.traffic.routing.model import Assignment, RouteModel


class DetourFinder:
    """Detects the routes that are invalid in the network state of `assignment`, and finds replacements."""

    def __init__(self, model: RouteModel, assignment: Assignment) -> None:
        network, graph, lanes = model.network, model.graph, assignment.network_state.lanes
        assert network.sumo
        self._edge_ids = edge_ids = network.edge_ids
        self.edge_index = {edge_id: edge for edge, edge_id in enumerate(edge_ids)}
        self._lanes, self._predecessors = lanes, dict[int, np.ndarray]()
        self._substitutes = find_substitute_edges(assignment.network_state)
        entries, exits = graph.tail, graph.head[: len(graph.tail)]
        cost_s = assignment.cost[: len(entries)] + assignment.cost[len(graph.head) + exits]
        is_open = np.isfinite(cost_s) & (lanes[entries] > 0) & (lanes[exits] > 0)
        self._costs = csr_array(
            (cost_s[is_open], (entries[is_open], exits[is_open])), shape=(len(edge_ids), len(edge_ids))
        )
        open_turns = set(zip(entries[is_open].tolist(), exits[is_open].tolist(), strict=True))
        self._closed_turns = {
            (edge_ids[entry], edge_ids[exit]) for entry, exit in network.sumo.links.keys() - open_turns
        }
        self._closed_edges = {edge_ids[edge] for edge in assignment.network_state.closed_edges}

    def repair_route(self, edge_ids: Sequence[str]) -> Sequence[str]:
        """Return `edge_ids`, or the shortest path between its ends if it uses a closed edge or turn.

        A route without a replacement is returned unchanged, so that sumo reports it.
        """
        if self._closed_edges.isdisjoint(edge_ids) and self._closed_turns.isdisjoint(pairwise(edge_ids)):
            return edge_ids
        return self.find_relocated_route(edge_ids[0], edge_ids[-1], self._closed_edges) or edge_ids

    def find_relocated_route(self, first_id: str, last_id: str, closed_ids: set[str]) -> list[str] | None:
        """Return the fastest route between two edges, with substitutes for those in `closed_ids`, or None."""
        ends = (
            self.list_substitutes(edge_id) if edge_id in closed_ids else [edge_id] for edge_id in (first_id, last_id)
        )
        routes = filter(None, (self.find_route(*pair) for pair in product(*ends)))
        return min(routes, key=self._compute_route_time_s, default=None)

    def list_substitutes(self, edge_id: str) -> list[str]:
        """Return the edges to which a trip end moves from a closed edge: the nearest open ones, or else `edge_id`."""
        edge = self.edge_index[edge_id]
        substitutes = self._substitutes.get(edge, (edge ^ 1,))
        return [self._edge_ids[other] for other in substitutes if other >= 0 and self._lanes[other]] or [edge_id]

    def _compute_route_time_s(self, edge_ids: list[str]) -> float:
        return sum(self._costs[pair] for pair in pairwise(map(self.edge_index.__getitem__, edge_ids)))

    def find_route(self, first_id: str, last_id: str) -> list[str] | None:
        """Return the fastest route for a car between two edges, or None if there is none."""
        if first_id not in self.edge_index or last_id not in self.edge_index:
            return None
        first, route = self.edge_index[first_id], [self.edge_index[last_id]]
        if first not in self._predecessors:
            self._predecessors[first] = dijkstra(self._costs, indices=first, return_predecessors=True)[1]
        while route[-1] != first:
            route.append(int(self._predecessors[first][route[-1]]))
            if route[-1] < 0:
                return None
        return [self._edge_ids[edge] for edge in reversed(route)]
