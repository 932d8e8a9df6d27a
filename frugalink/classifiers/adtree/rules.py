"""The rules of an alternating decision tree: a flat array, parents first.

Node 0 is the root. Rule r tests one condition on the rows that reach its `parent` node, and routes them to node
2r + 1 (yes) or 2r + 2 (no). A row's score is the sum of the scores of all the nodes that it reaches.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Mask

TEST_NAMES = ("below", "equals", "missing")
BELOW, EQUALS, MISSING = range(3)
BRANCH_NAMES = ("neither", "yes", "no")
NEITHER, YES, NO = range(3)
RULE_DTYPE = np.dtype(
    [
        ("parent", np.int32),
        ("attribute", np.int32),
        ("test", np.int32),
        ("value", np.float32),
        ("missing", np.int32),  # The branch that a missing value takes.
        ("yes", np.float64),
        ("no", np.float64),
        ("importance", np.float64),  # The reduction in training loss.
    ],
    align=True,
)
type Rules = NDArray[np.void]


def group_by_parent(rules: Rules) -> dict[int, list[int]]:
    """Return the indices of the rules under each non-leaf node."""
    child_rules: dict[int, list[int]] = {}
    for rule_index, parent in enumerate(rules["parent"].tolist()):
        child_rules.setdefault(parent, []).append(rule_index)
    return child_rules


def merge_rules(rule_arrays: Sequence[Rules]) -> Rules:
    """Sum the rules of several trees. Rules with the same parent node and condition become one rule."""
    merged: dict[tuple[Any, ...], tuple[int, list[float]]] = {}
    for rules in rule_arrays:
        merged_nodes = [0]
        for parent, *condition, yes_score, no_score, importance in rules.tolist():
            rule_index, sums = merged.setdefault((merged_nodes[parent], *condition), (len(merged), [0.0, 0.0, 0.0]))
            sums[:] = sums[0] + yes_score, sums[1] + no_score, sums[2] + importance
            merged_nodes += [2 * rule_index + 1, 2 * rule_index + 2]
    return np.array([(*key, *sums) for key, (_, sums) in merged.items()], RULE_DTYPE)


def evaluate_condition(rule: np.void, values: NDArray[np.float32]) -> tuple[Mask, Mask]:
    """Return the masks of the `values` that take the yes branch and the no branch."""
    is_missing, test = np.isnan(values), rule["test"]
    passes = (values == rule["value"]) if test == EQUALS else (values < rule["value"]) & (test == BELOW)
    return np.where(is_missing, rule["missing"] == YES, passes), np.where(is_missing, rule["missing"] == NO, ~passes)
