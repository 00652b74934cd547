"""A customisable contraction hierarchy, which computes a batch of shortest-path trees without a heap.

Nodes are contracted one by one, and a shortcut connects each pair of a contracted node's remaining neighbours. Every
shortest path then ascends the ranks once and descends once, so two passes over the shortcuts compute a whole tree.
The set of shortcuts depends only on which arcs are open; updating their times for new costs is cheap.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from trafficopt.network.arrays import Flags, Ints
from trafficopt.traffic.routing.batch import BATCH_SIZE, relax_row
from trafficopt.traffic.routing.graph import Graph
from trafficopt.traffic.routing.heap import pop_heap, push_heap


class Hierarchy(NamedTuple):
    """Nodes are numbered by rank. Shortcut `s` leads from `tail[s]` to `head[s]`; the shortcuts include the open arcs.

    Those of node `i` start at `first[i]`: to lower ranks in ascending order, then from `first_up[i]` to higher ranks.
    """

    rank: np.ndarray  # by node of the graph
    first: np.ndarray
    first_up: np.ndarray
    tail: np.ndarray
    head: np.ndarray
    # The downward and the upward shortcuts, each as (offsets by node, shortcuts sorted by their lower end).
    by_lower_end: tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    open_arcs: np.ndarray
    arc_shortcuts: np.ndarray  # in the order of `open_arcs`
    triangle_count: int  # proportional to the run time of `compute_shortcut_times`


def build_hierarchy(graph: Graph, rank: Ints, is_open: Flags) -> Hierarchy:
    """Contract the nodes of `graph` in the order of `rank`, using the turns that `is_open` selects."""
    arcs = np.flatnonzero(is_open & (graph.tail != graph.head[: len(is_open)])).astype(np.uint32)
    nodes_by_rank = np.empty_like(rank)
    nodes_by_rank[rank] = np.arange(len(rank))
    first_arc = np.searchsorted(graph.tail[arcs], np.arange(len(rank) + 1))
    first, first_up, head, arc_shortcuts, triangle_count = _find_shortcuts(
        nodes_by_rank, first_arc, rank[graph.head[arcs]]
    )
    tail = np.repeat(np.arange(len(rank), dtype=np.uint32), np.diff(first))
    by_lower_end = _sort_by_lower_end(head, tail, len(rank)), _sort_by_lower_end(tail, head, len(rank))
    return Hierarchy(rank, first, first_up, tail, head, by_lower_end, arcs, arc_shortcuts, triangle_count)


@njit(cache=True, nogil=True)
def _sort_by_lower_end(end: np.ndarray, other_end: np.ndarray, node_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Counting-sort by `end` the shortcuts with `end < other_end`. Return the offsets by node, and the shortcuts."""
    shortcuts, offsets = np.flatnonzero(end < other_end), np.zeros(node_count + 1, np.int64)
    for shortcut in shortcuts:
        offsets[end[shortcut]] += 1
    offsets, sorted_shortcuts = np.cumsum(offsets), np.empty(len(shortcuts), np.uint32)
    for shortcut in shortcuts[::-1]:
        offsets[end[shortcut]] -= 1
        sorted_shortcuts[offsets[end[shortcut]]] = shortcut
    return offsets, sorted_shortcuts


@njit(cache=True, nogil=True)
def _find_shortcuts(
    nodes_by_rank: np.ndarray, first_arc: np.ndarray, arc_head: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """A node has shortcuts to its arcs' heads, and to the upward neighbours of each lower node that it reaches."""
    node_count, size, triangle_count = len(nodes_by_rank), 0, 0
    first, first_up = np.zeros(node_count + 1, np.uint32), np.zeros(node_count, np.uint32)
    head, arc_shortcuts = np.empty(4 * len(arc_head) + node_count, np.uint32), np.empty(len(arc_head), np.uint32)
    reached_from, shortcut_to = np.full(node_count, -1, np.int32), np.empty(node_count, np.uint32)
    lower_heap, higher_nodes = np.empty(node_count + 1, np.int64), np.empty(node_count, np.uint32)
    for node in range(node_count):
        if size + node_count > len(head):
            head = np.concatenate((head, head))
        arcs = range(first_arc[nodes_by_rank[node]], first_arc[nodes_by_rank[node] + 1])
        neighbours, lower_count, higher_count, reached_from[node] = arc_head[arcs.start : arcs.stop], 0, 0, node
        while True:
            triangle_count += len(neighbours)
            for neighbour in neighbours:
                if reached_from[neighbour] != node:
                    reached_from[neighbour] = node
                    if neighbour < node:
                        lower_count = push_heap(lower_heap, lower_count, 0.0, neighbour)
                    else:
                        higher_nodes[higher_count], higher_count = neighbour, higher_count + 1
            if not lower_count:
                break
            lower_count -= 1
            via = pop_heap(lower_heap, lower_count)
            head[size], shortcut_to[via], size = via, size, size + 1
            neighbours = head[first_up[via] : first[via + 1]]
        first_up[node] = size
        for index in range(higher_count):
            head[size], shortcut_to[higher_nodes[index]], size = higher_nodes[index], size, size + 1
        first[node + 1] = size
        for arc in arcs:
            arc_shortcuts[arc] = shortcut_to[arc_head[arc]]
    return first, first_up, head[:size], arc_shortcuts, triangle_count


@njit(cache=True, nogil=True)
def compute_shortcut_times(hierarchy: Hierarchy, graph: Graph, cost: np.ndarray) -> np.ndarray:
    """Return the travel time of each shortcut at `cost`, which is by element."""
    first, first_up, head = hierarchy.first, hierarchy.first_up, hierarchy.head
    times, time_to = np.full(len(head), np.inf, np.float32), np.zeros(len(first_up), np.float32)
    for index, arc in enumerate(hierarchy.open_arcs):
        arc_time = np.float32(cost[arc] + cost[len(graph.head) + graph.head[arc]])
        times[hierarchy.arc_shortcuts[index]] = min(times[hierarchy.arc_shortcuts[index]], arc_time)
    for node in range(len(first_up)):
        if first[node] == first_up[node]:
            continue
        for shortcut in range(np.uint64(first[node]), np.uint64(first[node + 1])):
            time_to[head[shortcut]] = times[shortcut]
        for downward in range(np.uint64(first[node]), np.uint64(first_up[node])):
            via = head[downward]
            time_to_via = time_to[via]
            for upward in range(np.uint64(first_up[via]), np.uint64(first[via + 1])):
                time_to[head[upward]] = min(time_to[head[upward]], time_to_via + times[upward])
        for shortcut in range(np.uint64(first[node]), np.uint64(first[node + 1])):
            times[shortcut] = time_to[head[shortcut]]
    return times


@njit(cache=True, nogil=True)
def compute_tree_batch(
    hierarchy: Hierarchy, times: np.ndarray, roots: np.ndarray, start_times: np.ndarray | None, trees: np.ndarray
) -> None:
    """Fill one column of `trees`, whose rows are ranks, for each of the first `BATCH_SIZE` access points in `roots`.

    The trees hold the times to the root or, with `start_times` by node, from it. `times` is by shortcut.
    """
    tail, head = hierarchy.tail, hierarchy.head
    near_end, far_end = (head, tail) if start_times is None else (tail, head)
    downward, upward = hierarchy.by_lower_end
    (offsets, ascending), (_, descending) = (downward, upward) if start_times is None else (upward, downward)
    trees.reshape(-1)[:] = np.inf
    is_reached = np.zeros(len(trees), np.bool_)
    for column in range(min(len(roots), BATCH_SIZE)):
        for node in roots[column]:
            if node >= 0:
                trees[hierarchy.rank[node], column] = 0.0 if start_times is None else start_times[node]
                is_reached[hierarchy.rank[node]] = True
    for node in range(len(trees)):
        if is_reached[node]:
            for shortcut in ascending[offsets[node] : offsets[node + 1]]:
                relax_row(trees, far_end[shortcut], node, times[shortcut])
                is_reached[far_end[shortcut]] = True
    for index in range(len(descending) - 1, -1, -1):
        shortcut = descending[np.uint64(index)]
        relax_row(trees, far_end[shortcut], near_end[shortcut], times[shortcut])
