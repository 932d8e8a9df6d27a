"""Approximate a large tree by a small one, for display.

Boosting with a low learning rate spreads one effect, such as that of name similarity, over dozens of nearby
thresholds, each of low importance. So nearby thresholds are merged, and minor rules are merged at the root, before
the most important rules are selected.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.adtree.rules import BELOW, Rules, merge_rules
from frugalink.classifiers.adtree.tree import ADTree
from frugalink.classifiers.base import Mask

MAX_THRESHOLDS = 3  # For each attribute.


def summarize_tree(tree: ADTree, max_rules: int) -> ADTree:
    """Return an approximation of `tree` with at most `max_rules` rules, including the ancestors of each."""
    if len(tree.rules) <= max_rules:
        return tree
    rules = _quantize_thresholds(tree.rules)
    rules = merge_rules([_select_rules(rules, ~_find_redundant_rules(rules))])
    while True:
        is_minor = np.ones(len(rules), np.bool_)
        is_minor[rank_rules(rules)[:max_rules]] = False
        if not rules["parent"][is_minor].any():
            return replace(tree, rules=_select_rules(rules, ~is_minor))
        rules = merge_rules([_move_to_root(rules, is_minor)])


def rank_rules(rules: Rules) -> NDArray[np.intp]:
    """Return the rule indices in descending order of the maximum importance in each rule's subtree."""
    importance = rules["importance"].copy()
    for rule_index in reversed(range(len(rules))):
        if node := rules[rule_index]["parent"]:
            importance[(node - 1) // 2] = max(importance[(node - 1) // 2], importance[rule_index])
    return np.argsort(-importance, kind="stable")


def _quantize_thresholds(rules: Rules) -> Rules:
    """Divide each attribute's thresholds into buckets of equal importance, and replace each by its bucket's median."""
    rules = rules.copy()
    for attribute in np.unique(rules["attribute"]):
        indices = np.flatnonzero((rules["attribute"] == attribute) & (rules["test"] == BELOW))
        indices = indices[np.argsort(rules["value"][indices])]
        if len(np.unique(thresholds := rules["value"][indices])) > MAX_THRESHOLDS:
            weights = np.maximum(rules["importance"][indices], 0) + 1e-9
            cumulative_weights = np.cumsum(weights) / weights.sum()
            midpoints = cumulative_weights - weights / weights.sum() / 2
            buckets = np.minimum((midpoints * MAX_THRESHOLDS).astype(int), MAX_THRESHOLDS - 1)
            rules["value"][indices] = thresholds[np.searchsorted(cumulative_weights, (buckets + 0.5) / MAX_THRESHOLDS)]
        # Rules that differ only in the branch of missing values would be displayed as duplicates.
        for threshold in np.unique(thresholds := rules["value"][indices]):
            duplicates = indices[thresholds == threshold]
            rules["missing"][duplicates] = rules["missing"][duplicates[rules["importance"][duplicates].argmax()]]
    return rules


def _find_redundant_rules(rules: Rules) -> Mask:
    """Mark the rules that repeat an ancestor's condition after quantization, and their descendants."""
    paths: list[frozenset[tuple[float, ...]] | None] = [frozenset()]  # The conditions above each node.
    for parent, *condition in rules[["parent", "attribute", "test", "value"]].tolist():
        path = paths[parent]
        paths += [None if path is None or tuple(condition) in path else path | {tuple(condition)}] * 2
    return np.array([path is None for path in paths[1::2]])


def _move_to_root(rules: Rules, mask: Mask) -> Rules:
    """Move the rules in `mask` to the root. A branch gets about half the uncertain rows, so scores halve per level."""
    row_fractions = [1.0]
    for parent in rules["parent"].tolist():
        row_fractions += [row_fractions[parent] / 2] * 2
    rules = rules.copy()
    for branch in ("yes", "no"):
        rules[branch][mask] *= np.array(row_fractions)[rules["parent"][mask]]
    rules["parent"][mask] = 0
    return rules


def _select_rules(rules: Rules, mask: Mask) -> Rules:
    """Return the rules in `mask`, with their parent nodes renumbered."""
    rules = rules[mask]
    is_nested = rules["parent"] > 0
    parent_rules, branches = np.divmod(rules["parent"][is_nested] - 1, 2)
    rules["parent"][is_nested] = 2 * (np.cumsum(mask) - 1)[parent_rules] + 1 + branches
    return rules
