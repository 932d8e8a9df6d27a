"""Boosting: each round finds the best split under any node and adds it to the tree.

The rounds run in one kernel, which releases the GIL, so the trees of different folds grow in parallel.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.adtree.binning import Bins, compute_threshold
from frugalink.classifiers.adtree.bitsets import Bitset, Indices, pack_rows, partition_rows, unpack_rows
from frugalink.classifiers.adtree.hyperparameters import Hyperparameters
from frugalink.classifiers.adtree.losses import (
    Loss,
    add_score,
    apply_outer_costs,
    compute_score,
    create_loss,
    sum_statistics,
)
from frugalink.classifiers.adtree.rules import BELOW, EQUALS, MISSING, RULE_DTYPE
from frugalink.classifiers.adtree.search import Search, create_search, sample_rows, search_nodes
from frugalink.classifiers.adtree.splitting import Split, compute_gain
from frugalink.classifiers.adtree.tree import ADTree
from frugalink.classifiers.base import Mask, Matrix, Scores
from frugalink.classifiers.training_set import TrainingSet
from frugalink.jit import non_allocating_kernel

MIN_NODE_GAIN_FRACTION = 0.6  # A node is not split if updating its own score gives this fraction of the split's gain.
SAMPLING_INTERVAL = 4  # In rounds.
MAX_ROUNDS_PER_CALL = 50  # A kernel can neither enlarge its arrays nor be interrupted.
# `cached_gain` is from the node's latest search: inf before the first, and -inf if the node cannot be split. Rounding
# it to float32 preserves ties.
NODE_DTYPE = np.dtype([("score", "f8"), ("gain", "f8"), ("depth", "i8"), ("cached_gain", "f4"), ("priority", "f4")])


class TreeBuffers(NamedTuple):
    """A partial tree, with spare capacity."""

    rules: Any
    nodes: Any
    bitsets: Bitset  # The rows that reach each node, including the held-out rows.

    def reserve_rules(self, rule_count: int) -> TreeBuffers:
        """Return these buffers, or a copy with capacity for at least `rule_count` rules."""
        if rule_count <= len(self.rules):
            return self
        capacity = 2 * rule_count
        shapes = capacity, 2 * capacity + 1, (2 * capacity + 1, self.bitsets.shape[1])
        buffers = TreeBuffers(*(np.zeros(shape, array.dtype) for shape, array in zip(shapes, self, strict=True)))
        for target, source in zip(buffers, self, strict=True):
            target[: len(source)] = source
        return buffers


class TreeGrower:
    """Grows one tree incrementally on the rows in `is_training`: each call of `grow_tree` resumes from the last."""

    def __init__(
        self,
        training_set: TrainingSet,
        is_training: Mask,
        bins: Bins,
        hyperparameters: Hyperparameters,
        cost_ratio: float,
        rng: np.random.Generator,
    ) -> None:
        self._training_set, self._bins = training_set, bins
        self._settings = float(hyperparameters.learning_rate), int(hyperparameters.max_depth or 0)
        self._loss, constant = create_loss(training_set, is_training, hyperparameters, cost_ratio)
        self._log_odds_scale = 1.0 if self._loss.is_logistic else 2.0
        self._search = create_search(is_training, bins, hyperparameters, rng)
        root = np.array([(constant, 0, 0, np.inf, 0)], NODE_DTYPE)
        self._buffers = TreeBuffers(np.empty(0, RULE_DTYPE), root, pack_rows(np.ones_like(is_training))[None])
        self._round_count = self._rule_count = 0

    def grow_tree(self, total_rounds: int) -> ADTree:
        """Boost until `total_rounds` rounds have run or no split remains. The tree's scores are log-odds."""
        while (round_count := min(int(total_rounds) - self._round_count, MAX_ROUNDS_PER_CALL)) > 0:
            self._buffers = self._buffers.reserve_rules(self._rule_count + round_count)
            state = self._buffers, self._search, self._loss, self._bins, self._training_set.columns
            self._rule_count = _run_rounds(*state, *self._settings, self._rule_count, round_count)
            self._round_count += round_count
        rules, nodes = self._buffers.rules[: self._rule_count].copy(), self._buffers.nodes[: 2 * self._rule_count + 1]
        scores, gains = nodes["score"] * self._log_odds_scale, nodes["gain"]
        rules["yes"], rules["no"], rules["importance"] = scores[1::2], scores[2::2], gains[1::2] + gains[2::2]
        return ADTree(self._training_set.attributes, self._training_set.categories, float(scores[0]), rules)

    def get_log_odds(self, rows: NDArray[np.intp]) -> Scores:
        """Return the current tree's log-odds of `rows`, which may be held out."""
        return self._loss.row_scores[rows] * self._log_odds_scale


@non_allocating_kernel
def _run_rounds(
    tree: TreeBuffers,
    search: Search,
    loss: Loss,
    bins: Bins,
    columns: Matrix,
    learning_rate: float,
    max_depth: int,
    rule_count: int,
    round_count: int,
) -> int:
    """Run up to `round_count` rounds, and return the new `rule_count`. A `max_depth` of 0 is unlimited."""
    nodes, bitsets = tree.nodes, tree.bitsets
    for round_index in range(round_count):
        if search.sampling_threshold and round_index % SAMPLING_INTERVAL == 0:
            sample_rows(search, loss.statistics)
        parent, split = search_nodes(search, loss, bins, nodes[: 2 * rule_count + 1], bitsets)
        if parent < 0:
            break
        rule_index = _find_or_write_rule(tree.rules[: rule_count + 1], bins, parent, split)
        yes, no = 2 * rule_index + 1, 2 * rule_index + 2
        if rule_index == rule_count:
            partition_rows(bitsets[parent], columns[split.attribute], tree.rules[rule_index], bitsets[yes], bitsets[no])
        if _apply_split(tree, loss, search.rows, parent, yes, learning_rate) and rule_index == rule_count:
            rule_count += 1
            for child in nodes[yes : no + 1]:
                child.depth = nodes[parent].depth + 1
                child.cached_gain = -np.inf if child.depth == max_depth else np.inf
    return rule_count


@non_allocating_kernel
def _find_or_write_rule(rules: Any, bins: Bins, parent: int, split: Split) -> int:
    """Write the rule of `split` to the last element of `rules`, and return the index of the first equal rule."""
    rule = rules[-1]
    rule.parent, rule.attribute, rule.missing = parent, split.attribute, split.missing_branch
    if split.last_bin == bins.starts[split.attribute]:
        rule.test, rule.value = MISSING, 0.0
    elif bins.is_categorical[split.attribute]:
        rule.test, rule.value = EQUALS, bins.min_values[split.last_bin]
    else:
        rule.test, rule.value = BELOW, compute_threshold(bins, split.last_bin, split.next_bin)
    for index in range(len(rules) - 1):
        other = rules[index]
        has_same_input = other.parent == parent and other.attribute == rule.attribute
        if has_same_input and other.test == rule.test and other.value == rule.value and other.missing == rule.missing:
            return index
    return len(rules) - 1


@non_allocating_kernel
def _apply_split(tree: TreeBuffers, loss: Loss, rows: Indices, parent: int, yes: int, learning_rate: float) -> bool:
    """Update the scores of the nodes `yes` and `yes + 1` and return True, or update only the score of `parent`."""
    nodes, bitsets, no = tree.nodes, tree.bitsets, yes + 1
    yes_count = unpack_rows(bitsets[yes], bitsets[yes], rows)
    yes_rows, no_rows = rows[:yes_count], rows[yes_count:][: unpack_rows(bitsets[no], bitsets[no], rows[yes_count:])]
    yes_sum, no_sum = sum_statistics(loss.statistics, yes_rows), sum_statistics(loss.statistics, no_rows)
    gain = compute_gain(yes_sum, loss.is_logistic, loss.smoothing) + compute_gain(
        no_sum, loss.is_logistic, loss.smoothing
    )
    is_exhaustive = True
    for index in range(bitsets.shape[1]):
        is_exhaustive &= bitsets[yes, index] | bitsets[no, index] == bitsets[parent, index]
    min_node_gain = MIN_NODE_GAIN_FRACTION * gain
    if loss.is_logistic and compute_gain(yes_sum + no_sum, loss.is_logistic, loss.smoothing) > min_node_gain:
        spare_rows = rows[len(yes_rows) + len(no_rows) :]
        parent_rows = spare_rows[: unpack_rows(bitsets[parent], bitsets[parent], spare_rows)]
        parent_sum = sum_statistics(loss.statistics, parent_rows)
        if compute_gain(parent_sum, loss.is_logistic, loss.smoothing) > min_node_gain:
            score = learning_rate * compute_score(loss, parent_sum)
            add_score(loss, parent_rows, score)
            nodes[parent].score += score
            nodes[parent].gain += gain
            return False
    yes_score, no_score = learning_rate * compute_score(loss, yes_sum), learning_rate * compute_score(loss, no_sum)
    add_score(loss, yes_rows, yes_score)
    add_score(loss, no_rows, no_score)
    apply_outer_costs(loss)
    # Move the score common to both branches to the parent, so that blame does not assign it to this attribute.
    hessian, common_score = yes_sum.imag + no_sum.imag, 0.0
    if loss.is_logistic and is_exhaustive and hessian > 1e-9:
        common_score = (yes_sum.imag * yes_score + no_sum.imag * no_score) / hessian
    nodes[parent].score += common_score
    nodes[yes].score += yes_score - common_score
    nodes[no].score += no_score - common_score
    nodes[yes].gain += max(gain, 0.0)
    return True
