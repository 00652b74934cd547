"""The order in which a contraction hierarchy contracts the nodes.

On a city's streets, it suffices to contract first the node that adds the fewest shortcuts. On a large uniform grid that
order yields many times the triangles of a nested dissection, which is then used instead.

In the greedy order, each set of neighbours is a sparse bitset, so that one operation compares up to 64 nodes.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from scipy.sparse import csr_array

from trafficopt.network.arrays import Flags, Ints
from trafficopt.traffic.routing.graph import Graph
from trafficopt.traffic.routing.heap import pop_heap, push_heap

# Set `2 * n` has the successors of node `n`, and set `2 * n + 1` its predecessors. A table has these columns by set.
# A set is `_SIZE` rows of a pool, from row `_START`. Each row is a word of 64 bits, preceded by its index.
_START, _SIZE, _CAPACITY = range(3)
_MAX_GREEDY_TRIANGLES_PER_NODE = 400  # Florence has 25, Milan 95, and a grid of 32 by 32 junctions 2,200


def compute_contraction_ranks(graph: Graph, is_open: Flags) -> Ints:
    """Return each node's rank for the turns that `is_open` selects. Any order gives exact shortest paths."""
    arcs = np.column_stack([graph.tail, graph.head[: len(is_open)]])[is_open].astype(np.int64)
    tail, head = arcs[arcs[:, 0] != arcs[:, 1]].T
    ranks = _compute_greedy_ranks(tail, head, graph.edge_count)
    return ranks if len(ranks) == graph.edge_count else _compute_dissection_ranks(tail, head, graph.edge_count)


def _compute_dissection_ranks(tail: Ints, head: Ints, node_count: int) -> Ints:
    """Return the ranks of METIS's nested dissection, in which a separator ranks above the parts that it separates."""
    import pymetis  # few networks need it

    matrix = csr_array((np.ones(2 * len(tail)), (np.append(tail, head), np.append(head, tail))), (node_count,) * 2)
    adjacency = pymetis.CSRAdjacency(matrix.indptr.tolist(), matrix.indices.tolist())
    _, ranks = pymetis.nested_dissection(adjacency, options=pymetis.Options(seed=0))
    return np.array(ranks, np.uint32)


def _compute_greedy_ranks(tail: Ints, head: Ints, node_count: int) -> Ints:
    """Return the greedy ranks, or an empty array if they exceed `_MAX_GREEDY_TRIANGLES_PER_NODE`."""
    set_indices, members = np.concatenate([2 * tail, 2 * head + 1]), np.concatenate([head, tail])
    word_count = node_count // 64 + 1
    keys, rows = np.unique(set_indices * word_count + members // 64, return_inverse=True)
    pool = np.column_stack([keys % word_count, np.zeros_like(keys)])
    np.bitwise_or.at(pool[:, 1], rows, 1 << members % 64)
    sizes = np.bincount(keys // word_count, minlength=2 * node_count)
    return _contract_nodes(np.column_stack([sizes.cumsum() - sizes, sizes, sizes]), pool)


@intrinsic
def _count_bits(_: Any, word: Any) -> tuple[Any, Any]:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@njit(cache=True, nogil=True)
def _contract_nodes(sets: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Return the ranks. A node's count is updated lazily, when it is first in the queue. Ties go to the lower node."""
    node_count, pool_size = len(sets) // 2, len(pool)
    words, members = np.zeros(node_count // 64 + 1, np.int64), np.empty(node_count, np.int64)
    heap, queued_counts = np.zeros(node_count + 1, np.int64), np.empty(node_count, np.int64)
    for node in range(node_count):
        queued_counts[node] = _count_new_shortcuts(sets, pool, node, words, members)
        push_heap(heap, node, queued_counts[node], node)
    ranks, heap_size, triangle_count = np.empty(node_count, np.uint32), node_count, 0
    while heap_size:
        heap_size -= 1
        node = pop_heap(heap, heap_size)
        shortcut_count = _count_new_shortcuts(sets, pool, node, words, members)
        if shortcut_count > queued_counts[node]:
            queued_counts[node], heap_size = shortcut_count, push_heap(heap, heap_size, shortcut_count, node)
            continue
        ranks[node] = node_count - 1 - heap_size
        triangle_count += _list_members(sets, pool, 2 * node, members) * _list_members(
            sets, pool, 2 * node + 1, members
        )
        if triangle_count > _MAX_GREEDY_TRIANGLES_PER_NODE * node_count:
            return ranks[:0]
        for side in range(2):
            source = 2 * node + side
            for neighbour in members[: _list_members(sets, pool, source ^ 1, members)]:
                target = 2 * neighbour + side
                start, max_size = sets[target, _START], sets[target, _SIZE] + sets[source, _SIZE]
                if max_size > sets[target, _CAPACITY]:
                    start, sets[target, _CAPACITY] = pool_size, 2 * max_size
                    pool_size += 2 * max_size
                while pool_size > len(pool):
                    pool = np.concatenate((pool, pool))
                _merge_sets(sets, pool, target, source, start, words)
    return ranks


@njit(cache=True, nogil=True)
def _get_rows(sets: np.ndarray, set_index: int) -> range:
    return range(np.uint64(sets[set_index, _START]), np.uint64(sets[set_index, _START] + sets[set_index, _SIZE]))


@njit(cache=True, nogil=True)
def _list_members(sets: np.ndarray, pool: np.ndarray, set_index: int, members: np.ndarray) -> int:
    """Write the nodes of a set to `members`, and return their count."""
    count = 0
    for row in _get_rows(sets, set_index):
        word = pool[row, 1]
        while word:
            members[count] = 64 * pool[row, 0] + _count_bits(~word & (word - 1))
            count, word = count + 1, word & (word - 1)
    return count


@njit(cache=True, nogil=True)
def _count_new_shortcuts(sets: np.ndarray, pool: np.ndarray, node: int, words: np.ndarray, members: np.ndarray) -> int:
    """Count the unconnected pairs of a predecessor and another successor. `words` is zero before and afterwards."""
    successor_count = shortcut_count = 0
    for row in _get_rows(sets, 2 * node):
        words[pool[row, 0]] = pool[row, 1]
        successor_count += _count_bits(pool[row, 1])
    for predecessor in members[: _list_members(sets, pool, 2 * node + 1, members)]:
        shortcut_count += successor_count - (words[predecessor >> 6] >> (predecessor & 63) & 1)
        for row in _get_rows(sets, 2 * predecessor):
            shortcut_count -= _count_bits(pool[row, 1] & words[np.uint64(pool[row, 0])])
    for row in _get_rows(sets, 2 * node):
        words[pool[row, 0]] = 0
    return shortcut_count


@njit(cache=True, nogil=True)
def _merge_sets(sets: np.ndarray, pool: np.ndarray, target: int, source: int, start: int, words: np.ndarray) -> None:
    """Store the union of two sets, less their own two nodes, as set `target` from row `start`."""
    set_indices = np.int64(target), np.int64(source)
    for set_index in set_indices:
        for row in _get_rows(sets, set_index):
            words[np.uint64(pool[row, 0])] |= pool[row, 1]
    for node in (target >> 1, source >> 1):
        words[node >> 6] &= ~(1 << (node & 63))
    stop = start
    for set_index in set_indices:
        for row in _get_rows(sets, set_index):
            word_index = np.uint64(pool[row, 0])
            if words[word_index]:
                pool[stop, 0], pool[stop, 1] = word_index, words[word_index]
                words[word_index] = 0
                stop += 1
    sets[target, _START], sets[target, _SIZE] = start, stop - start
