import heapq

import numpy as np
import pytest

from trafficopt.traffic.routing.contraction_order import compute_contraction_ranks
from trafficopt.traffic.routing.graph import build_graph
from trafficopt.traffic.routing.hierarchy import build_hierarchy


def compute_reference_ranks(arcs, node_count):
    """The greedy order on plain sets. Stored runs depend on it, as it decides between routes of equal time."""
    arcs, order = {(tail, head) for tail, head in arcs if tail != head}, []

    def find_new_shortcuts(node):
        tails, heads = [tail for tail, head in arcs if head == node], [head for tail, head in arcs if tail == node]
        return {(tail, head) for tail in tails for head in heads if tail != head} - arcs

    queue = sorted((len(find_new_shortcuts(node)), node) for node in range(node_count))
    while queue:
        queued_count, node = heapq.heappop(queue)
        if len(shortcuts := find_new_shortcuts(node)) > queued_count:
            heapq.heappush(queue, (len(shortcuts), node))
        else:
            order.append(node)
            arcs = {arc for arc in arcs | shortcuts if node not in arc}
    return np.argsort(order)


@pytest.mark.parametrize(("node_count", "arc_count"), [(3, 0), (64, 200), (200, 450)])
def test_greedy_ranks_match_reference(node_count, arc_count):
    arcs = np.random.default_rng(0).integers(node_count, size=(arc_count, 2))
    ranks = compute_contraction_ranks(build_graph(arcs, node_count), np.ones(arc_count, bool))
    assert ranks.tolist() == compute_reference_ranks(arcs.tolist(), node_count).tolist()


def test_uniform_grid_has_deterministic_order_with_few_triangles():
    junctions = np.arange(32 * 32).reshape(32, 32)
    source = np.concatenate([np.stack([grid[:, :-1], grid[:, 1:]], -1).ravel() for grid in (junctions, junctions.T)])
    turns = np.argwhere(source[np.arange(len(source)) ^ 1, None] == source)
    graph = build_graph(turns, len(source))
    is_open = graph.tail ^ 1 != graph.head[: len(turns)]
    ranks = compute_contraction_ranks(graph, is_open)
    assert sorted(ranks) == list(range(len(source)))
    assert (ranks == compute_contraction_ranks(graph, is_open)).all()
    assert build_hierarchy(graph, ranks, is_open).triangle_count < 2_500_000  # the greedy order has 8.8 million
