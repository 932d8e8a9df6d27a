"""Graph attributes of a pair: its rank among competing candidates, and the neighbours that its records share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes.encoding import Counts, Indices
from frugalink.intrinsics import PREFETCH_DISTANCE, prefetch
from frugalink.jit import kernel, non_allocating_kernel
from frugalink.log_odds import Floats, to_probability
from frugalink.parallel import map_parallel, split_range

NEIGHBOUR_ATTRIBUTES = (
    "log-odds from the fields",
    "neighbours: shared",
    "neighbours: shared, of the fewer",
    "neighbours: shared, of the more",
    "neighbours: strongest path",
    "neighbours: unshared, on one side",
    "neighbours: unshared, on the other",
    "rivals: lead over the best, on one side",
    "rivals: lead over the best, on the other",
    "rivals: rank, on one side",
    "rivals: rank, on the other",
)
PRUNING_LOG_ODDS = -7.0  # Pairs with lower log-odds are not edges of the graph.
MAX_MERGED_EDGES = 64  # Two records with more edges are compared by binary search, so that a hub is cheap.
MAX_RANKED_EDGES = 200  # The number of a record's edges among which a pair is ranked.

# Structured arrays keep the fields that are read together in one cache line, since each right record is a cache miss.
EDGE = np.dtype([("target", "i4"), ("log_odds", "f4"), ("probability", "f4")])
# `degree` is the total probability of the edges `start:end`; `best` and `second` are their two highest log-odds.
VERTEX = np.dtype([("start", "u4"), ("end", "u4"), ("degree", "f8"), ("best", "f4"), ("second", "f4")])


class NeighbourGraph:
    """A graph whose vertices are records and whose edges are scored pairs, sorted by key.

    In attribute names, "one side" is the left record or, if `is_symmetric`, the record with the smaller value.
    """

    def __init__(self, left: Indices, right: Indices, log_odds: Floats, is_symmetric: bool) -> None:
        self._pairs = left, right, log_odds.astype(np.float32), to_probability(log_odds).astype(np.float32)
        self._is_symmetric = is_symmetric
        vertices = np.empty(int(right.max(initial=0)) + 1, VERTEX)
        edges = np.zeros(2 * len(left) + 1, EDGE)  # `_merge_edges` reads one edge past the end.
        starts = np.zeros(len(vertices) + 2, np.uint32)
        _fill_edges(*self._pairs, starts, edges)
        chunks = [slice(rows.start, rows.stop) for rows in split_range(0, len(vertices))]
        map_parallel(lambda rows: _fill_vertices(starts[rows.start :], edges, vertices[rows]), chunks)
        self._graph = vertices, edges

    def compute_attributes(self, selection: slice | NDArray[np.intp]) -> NDArray[np.float32]:
        """Return a row of NEIGHBOUR_ATTRIBUTES for each pair in `selection`, in Fortran order."""
        left, right, log_odds, probabilities = self._pairs
        pairs = left[selection], right[selection], log_odds[selection], probabilities[selection]
        columns = np.empty((len(NEIGHBOUR_ATTRIBUTES), len(pairs[0])), np.float32)
        _fill_attributes(*pairs, *self._graph, columns)
        if self._is_symmetric:
            for a, b in (columns[5:7], columns[7:9], columns[9:11]):
                a[:], b[:] = np.minimum(a, b), np.maximum(a, b)
        return columns.T


@kernel
def build_adjacency(left: Indices, right: Indices, record_count: int) -> tuple[Counts, Indices, Indices]:
    """Return CSR adjacency lists: the first edge of each record, and the neighbour and pair index of each edge."""
    starts = np.zeros(record_count + 2, np.int64)
    for pair in range(len(left)):
        starts[left[pair] + 2] += 1
        starts[right[pair] + 2] += 1
    for record in range(record_count):
        starts[record + 2] += starts[record + 1]
    neighbours, pair_indices = np.empty(2 * len(left), np.int32), np.empty(2 * len(left), np.int32)
    for pair in range(len(left)):
        for record, neighbour in ((left[pair], right[pair]), (right[pair], left[pair])):
            neighbours[starts[record + 1]], pair_indices[starts[record + 1]] = neighbour, pair
            starts[record + 1] += 1
    return starts[:-1], neighbours, pair_indices


@non_allocating_kernel
def _fill_edges(left: Indices, right: Indices, log_odds: Any, probabilities: Any, starts: Any, edges: Any) -> None:
    """Sort both edges of each pair by record into `edges`, and set the zeroed `starts` to each record's first edge."""
    for pair in range(len(left)):
        starts[np.uint64(left[pair] + 2)] += 1
        starts[np.uint64(right[pair] + 2)] += 1
    for record in range(len(starts) - 1):
        starts[record + 1] += starts[record]
    for pair in range(len(left)):
        prefetch(starts, right[min(pair + 2 * PREFETCH_DISTANCE, len(left) - 1)] + 1)
        prefetch(edges, starts[right[min(pair + PREFETCH_DISTANCE, len(left) - 1)] + 1])
        for record, neighbour in ((left[pair], right[pair]), (right[pair], left[pair])):
            edge = edges[starts[np.uint64(record + 1)]]
            edge.target, edge.log_odds, edge.probability = neighbour, log_odds[pair], probabilities[pair]
            starts[np.uint64(record + 1)] += 1


@non_allocating_kernel
def _fill_vertices(starts: Any, edges: Any, vertices: Any) -> None:
    for record in range(len(vertices)):
        degree, best, second = 0.0, np.float32(PRUNING_LOG_ODDS), np.float32(PRUNING_LOG_ODDS)
        for index in range(np.uint64(starts[record]), np.uint64(starts[record + 1])):
            degree += edges[index].probability
            second = max(second, min(best, edges[index].log_odds))
            best = max(best, edges[index].log_odds)
        vertex = vertices[record]
        vertex.start, vertex.end = starts[record], starts[record + 1]
        vertex.degree, vertex.best, vertex.second = degree, best, second


@non_allocating_kernel
def _fill_attributes(
    left: Indices, right: Indices, log_odds: Any, probabilities: Any, vertices: Any, edges: Any, columns: Any
) -> None:
    for pair in range(len(left)):
        prefetch(vertices, right[min(pair + PREFETCH_DISTANCE, len(left) - 1)])
        upcoming = vertices[right[min(pair + PREFETCH_DISTANCE // 2, len(left) - 1)]]
        prefetch(edges, upcoming.start)
        prefetch(edges, upcoming.end)
        a, b, pair_log_odds, probability = (
            vertices[left[pair]],
            vertices[right[pair]],
            log_odds[pair],
            probabilities[pair],
        )
        if (a.end - a.start) + (b.end - b.start) <= MAX_MERGED_EDGES:
            shared, max_path, a_rank, b_rank = _merge_edges(a, b, edges, pair_log_odds)
        else:
            shared, max_path, a_rank, b_rank = _search_edges(a, b, edges, pair_log_odds)
        columns[0, pair], columns[1, pair], columns[4, pair] = pair_log_odds, shared, max_path
        columns[2, pair] = shared / (min(a.degree, b.degree) - probability + 0.1)
        columns[3, pair] = shared / (max(a.degree, b.degree) - probability + 0.1)
        columns[5, pair], columns[6, pair] = a.degree - probability - shared, b.degree - probability - shared
        columns[7, pair] = pair_log_odds - (a.second if pair_log_odds == a.best else a.best)
        columns[8, pair] = pair_log_odds - (b.second if pair_log_odds == b.best else b.best)
        columns[9, pair], columns[10, pair] = a_rank, b_rank


@non_allocating_kernel
def _merge_edges(a: Any, b: Any, edges: Any, log_odds: float) -> tuple[float, float, int, int]:
    """Return the total and the maximum probability of the two-edge paths from `a` to `b`, and the ranks of `log_odds`.

    One pass without data-dependent branches, because mispredictions dominate the time of short loops.
    """
    shared, max_path, a_rank, b_rank = 0.0, 0.0, 0, 0
    i, j = np.uint64(a.start), np.uint64(b.start)
    while (i < a.end) | (j < b.end):
        x, y = edges[i], edges[j]
        takes_a = (i < a.end) & ((j == b.end) | (x.target <= y.target))
        takes_b = (j < b.end) & ((i == a.end) | (y.target <= x.target))
        path = np.float64(takes_a & takes_b) * x.probability * y.probability
        shared, max_path = shared + path, max(max_path, path)
        a_rank += takes_a & (x.log_odds > log_odds)
        b_rank += takes_b & (y.log_odds > log_odds)
        i, j = i + np.uint64(takes_a), j + np.uint64(takes_b)
    return shared, max_path, a_rank, b_rank


@non_allocating_kernel
def _search_edges(a: Any, b: Any, edges: Any, log_odds: float) -> tuple[float, float, int, int]:
    """Return the same as `_merge_edges`, by a binary search of the longer edge list for each edge of the shorter."""
    a_edges, b_edges = edges[a.start : a.end], edges[b.start : b.end]
    shorter, longer = (a_edges, b_edges) if len(a_edges) < len(b_edges) else (b_edges, a_edges)
    shared, max_path, a_rank, b_rank, low = 0.0, 0.0, 0, 0, 0
    for edge in shorter:
        high = len(longer) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if longer[middle].target < edge.target else (low, middle)
        path = np.float64(longer[low].target == edge.target) * longer[low].probability * edge.probability
        shared, max_path = shared + path, max(max_path, path)
    for edge in a_edges[:MAX_RANKED_EDGES]:
        a_rank += edge.log_odds > log_odds
    for edge in b_edges[:MAX_RANKED_EDGES]:
        b_rank += edge.log_odds > log_odds
    return shared, max_path, a_rank, b_rank
