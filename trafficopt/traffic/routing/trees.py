"""Shortest-path trees: the times from every edge to each access point, or from each access point to every edge."""

from functools import lru_cache

import numpy as np
from numba import njit

from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.traffic.routing.batch import BATCH_SIZE, allocate_batch
from trafficopt.traffic.routing.contraction_order import compute_contraction_ranks
from trafficopt.traffic.routing.graph import Graph
from trafficopt.traffic.routing.hierarchy import (
    Hierarchy,
    build_hierarchy,
    compute_shortcut_times,
    compute_tree_batch,
)

_TRANSPOSE_BLOCK_ROWS = 256  # few enough to stay in the L1 cache


class Router:
    """Computes exact trees at any costs. It is fastest where nearly the same arcs are open as at `base_cost`."""

    def __init__(self, graph: Graph, base_cost: Floats) -> None:
        self.graph = graph
        self.rank = compute_contraction_ranks(graph, _find_open_arcs(graph, base_cost))

    def get_hierarchy(self, cost: Floats) -> Hierarchy:
        """Return the hierarchy of the arcs that are open at `cost`."""
        return _get_cached_hierarchy(self, _find_open_arcs(self.graph, cost).tobytes())

    def compute_times_to(self, cost: Floats, access_points: Ints) -> Floats:
        """Return in row `p` the time from the end of each edge to the end of access point `p`."""
        return self._compute_trees(cost, access_points, None)[0]

    def compute_times_from(self, cost: Floats, access_points: Ints) -> Floats:
        """Return in row `p` the time from the start of access point `p` to the end of each edge."""
        return self._compute_trees(cost, access_points, cost[len(self.graph.head) :])[0]

    def compute_times_through(self, cost: Floats, edges: Ints) -> list[Floats]:
        """Return the results of `compute_times_to` and `compute_times_from` for `edges` as access points."""
        return self._compute_trees(cost, edges[:, None], None, cost[len(self.graph.head) :])

    def _compute_trees(self, cost: Floats, roots: Ints, *start_times: Floats | None) -> list[Floats]:
        hierarchy = self.get_hierarchy(cost)
        times, roots = compute_shortcut_times(hierarchy, self.graph, cost), roots.astype(np.int32, order="C")
        trees: list[Floats] = [np.empty((len(roots), self.graph.edge_count), np.float32) for _ in start_times]
        for start, output in zip(start_times, trees, strict=True):
            _fill_trees(hierarchy, times, roots, start, output)
        return trees


@lru_cache(maxsize=8)
def _get_cached_hierarchy(router: Router, is_open: bytes) -> Hierarchy:
    return build_hierarchy(router.graph, router.rank, np.frombuffer(is_open, bool))


@njit(cache=True, nogil=True)
def _find_open_arcs(graph: Graph, cost: Floats) -> Flags:
    return np.array([cost[arc] + cost[len(graph.head) + graph.head[arc]] < np.inf for arc in range(len(graph.tail))])


@njit(cache=True, nogil=True)
def _fill_trees(hierarchy: Hierarchy, times: Floats, roots: Ints, start_times: Floats | None, trees: Floats) -> None:
    rank, batch = hierarchy.rank, allocate_batch(len(hierarchy.rank))
    for first_root in range(0, len(roots), BATCH_SIZE):
        compute_tree_batch(hierarchy, times, roots[first_root:], start_times, batch)
        for first_node in range(0, len(rank), _TRANSPOSE_BLOCK_ROWS):
            for column in range(min(BATCH_SIZE, len(roots) - first_root)):
                tree, ranks = (
                    trees[first_root + column, first_node:],
                    rank[first_node : first_node + _TRANSPOSE_BLOCK_ROWS],
                )
                for index in range(len(ranks)):
                    tree[index] = batch[ranks[index], column]
