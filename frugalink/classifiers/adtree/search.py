"""Find the best split of a boosting round, from a sample of the nodes, attributes, thresholds and rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.adtree.binning import Bins
from frugalink.classifiers.adtree.bitsets import Bitset, Indices, pack_rows, unpack_rows
from frugalink.classifiers.adtree.hyperparameters import Hyperparameters
from frugalink.classifiers.adtree.losses import Loss, Statistics
from frugalink.classifiers.adtree.splitting import GAIN_TOLERANCE, Split, fill_histogram, find_best_split
from frugalink.classifiers.base import Mask, Scores
from frugalink.jit import non_allocating_kernel

SAMPLING_THRESHOLD = 0.1  # As a fraction of `smoothing`. A row with a smaller gradient may be left out of a search.
MIN_SAMPLED_ROWS = 1000


class Search(NamedTuple):
    """The settings and the buffers of the search."""

    max_nodes: int  # Zero if unlimited.
    attribute_share: float
    threshold_stride: int
    among_best: int
    sampling_threshold: float  # Zero if every row is searched.
    rng_state: NDArray[np.uint64]
    training_rows: Bitset
    sampled_rows: Bitset
    sample_weights: Scores  # The inverse of each sampled row's probability.
    unit_weights: Scores
    rows: Indices  # With capacity for the rows of a node and of its children.
    attributes: NDArray[np.int64]
    histogram: Statistics


def create_search(is_training: Mask, bins: Bins, hyperparameters: Hyperparameters, rng: np.random.Generator) -> Search:
    is_sampled = hyperparameters.boosting == "logistic" and hyperparameters.max_rows is not None
    return Search(
        max_nodes=int(hyperparameters.nodes_searched or 0),
        attribute_share=float(hyperparameters.attribute_share),
        threshold_stride=int(hyperparameters.threshold_stride),
        among_best=int(hyperparameters.among_best),
        sampling_threshold=float(is_sampled * SAMPLING_THRESHOLD * hyperparameters.smoothing),
        rng_state=rng.integers(2**64, size=1, dtype=np.uint64),
        training_rows=pack_rows(is_training),
        sampled_rows=pack_rows(is_training),
        sample_weights=np.ones(len(is_training)),
        unit_weights=np.ones(len(is_training)),
        rows=np.empty(2 * len(is_training), np.uint32),
        attributes=np.empty(len(bins.is_categorical), np.int64),
        histogram=np.empty(bins.starts[-1], np.complex128),
    )


@non_allocating_kernel
def sample_rows(search: Search, statistics: Statistics) -> None:
    """Draw a systematic sample of the rows, in proportion to their gradients. Most rows soon have almost none."""
    total = 0.0
    for row in range(len(statistics)):
        total += abs(statistics[row].real)
    threshold = max(min(search.sampling_threshold, total / MIN_SAMPLED_ROWS), 1e-100)
    position, scale = np.uint64(_draw_uniform(search.rng_state) * 2**32), 2**32 / threshold  # In units of 2 ** -32.
    for word_index in range(len(search.sampled_rows)):
        word, block = np.uint64(0), statistics[64 * word_index : 64 * word_index + 64]
        for bit in range(len(block)):
            step = min(abs(block[bit].real) * scale, 2.0**32)
            position = (position & np.uint64(2**32 - 1)) + np.uint64(np.int64(step))
            word |= position >> np.uint64(32) << np.uint64(bit)
            search.sample_weights[np.uint64(64 * word_index + bit)] = 2**32 / max(step, 1.0)
        search.sampled_rows[word_index] = word


@non_allocating_kernel
def search_nodes(search: Search, loss: Loss, bins: Bins, nodes: Any, bitsets: Bitset) -> tuple[int, Split]:
    """Return the best node and its split, or the node -1.

    Gains change slowly, so search the new nodes first, and then the others by the gain of their latest search.
    """
    if not loss.is_logistic and nodes[0].cached_gain > -np.inf:  # Unshrunk steps and costs invalidate the root's gain.
        nodes[0].cached_gain = np.inf
    for node in nodes:
        node.priority = node.cached_gain
    best_index, best_split = -1, Split(-np.inf, -1, 0, 0, 0)
    for searched_count in range(len(nodes)):
        index, priority = 0, -np.inf
        for candidate in range(len(nodes)):
            if nodes[candidate].priority > priority:
                index, priority = candidate, nodes[candidate].priority
        is_limited = best_index >= 0 and search.max_nodes > 0
        if priority <= (nodes[best_index].cached_gain if is_limited else -np.inf):
            break
        if is_limited and searched_count >= search.max_nodes:
            break
        split = _find_split(search, loss, bins, bitsets[index])
        nodes[index].cached_gain, nodes[index].priority = split.gain, -np.inf
        if split.gain - GAIN_TOLERANCE > best_split.gain:
            best_index, best_split = index, split
    return best_index, best_split


@non_allocating_kernel
def _find_split(search: Search, loss: Loss, bins: Bins, bitset: Bitset) -> Split:
    attributes, histogram = search.attributes, search.histogram
    # The exhaustive second attempt keeps a sample without any split from excluding the node permanently.
    for searched_rows, weights, share, stride in (
        (search.sampled_rows, search.sample_weights, search.attribute_share, search.threshold_stride),
        (search.training_rows, search.unit_weights, 1.0, 1),
    ):
        rows, count = search.rows[: unpack_rows(bitset, searched_rows, search.rows)], 0
        for attribute in range(len(attributes)):
            attributes[count] = attribute
            count += _draw_uniform(search.rng_state) < share
        fill_histogram(rows, bins.codes, bins.starts, attributes[:count], loss.statistics, weights, histogram)
        phase, split = int(_draw_uniform(search.rng_state) * stride), Split(-np.inf, -1, 0, 0, 0)
        for _ in range(1 + int(_draw_uniform(search.rng_state) * search.among_best)):
            candidate = find_best_split(
                histogram,
                bins.starts,
                bins.is_categorical,
                attributes[:count],
                stride,
                phase,
                loss.is_logistic,
                loss.smoothing,
            )
            if candidate.attribute < 0:
                break
            split = candidate
            for bin_index in range(bins.starts[split.attribute], bins.starts[split.attribute + 1]):
                histogram[bin_index] = 0  # The next iteration finds the next best attribute.
        if split.attribute >= 0:
            break
    return split


@non_allocating_kernel
def _draw_uniform(state: NDArray[np.uint64]) -> float:
    """Return a number in [0, 1) from the high bits of Knuth's 64-bit linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(32)) / 2**32
