"""A fitted alternating decision tree: a constant and an array of `rules`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.adtree.rules import (
    BRANCH_NAMES,
    NO,
    RULE_DTYPE,
    TEST_NAMES,
    YES,
    Rules,
    evaluate_condition,
    group_by_parent,
    merge_rules,
)
from frugalink.classifiers.adtree.scoring import ScoringProgram
from frugalink.classifiers.base import Categories, ColumnReader, Mask, Matrix, Scores, to_matrix
from frugalink.classifiers.serialization import build_header, parse_header, parse_index, parse_list, parse_number


@dataclass(frozen=True, eq=False)
class ADTree:
    """A `Classifier` that sums the scores of boosted rules."""

    attributes: tuple[str, ...]
    categories: Categories
    constant: float
    rules: Rules

    def log_odds(self, values: Matrix) -> Scores:
        """See `Classifier.log_odds`."""
        return self.constant + self._program.compute_scores(to_matrix(values, self.attributes))

    def lazy_log_odds(self, rows: int, column: ColumnReader) -> Scores:
        """Score rows, requesting an attribute only for the rows that reach a rule on it.

        Args:
            rows: The number of rows.
            column: Called as `column(attribute_index, row_indices)`; returns the attribute's values in those rows.
                No cell is requested twice.

        Returns:
            The calibrated log-odds of a match, for each row.
        """
        sums = np.zeros(rows)
        cache: dict[int, tuple[NDArray[np.float32], Mask]] = {}

        def read_cached_column(attribute_index: int, row_indices: NDArray[np.int32]) -> NDArray[np.float32]:
            if attribute_index not in cache:
                cache[attribute_index] = np.empty(rows, np.float32), np.ones(rows, np.bool_)
            values, is_uncached = cache[attribute_index]
            if len(uncached_rows := row_indices[is_uncached[row_indices]]):
                values[uncached_rows], is_uncached[uncached_rows] = column(attribute_index, uncached_rows), False
            return values[row_indices]

        for _, node_rows, score in self._traverse_nodes(rows, read_cached_column):
            sums[node_rows] += score
        return self.constant + sums

    def blame(self, values: Matrix) -> tuple[float, Scores]:
        """See `Classifier.blame`. As in Chen et al., a node's score is assigned to the attribute of its rule."""
        values = to_matrix(values, self.attributes)
        contributions = np.zeros(values.shape)
        for attribute, node_rows, score in self._traverse_nodes(len(values), lambda index, rows: values[rows, index]):
            contributions[node_rows, attribute] += score
        return self.constant, contributions

    def could_read(self, values: Matrix, unknown: Mask) -> Mask:
        """See `Classifier.could_read`."""
        values = to_matrix(values, self.attributes)
        is_reachable = np.zeros(values.shape, np.bool_)
        stack = [(0, np.arange(len(values)))]
        while stack:
            node, rows = stack.pop()
            for rule_index in self.child_rules.get(node, ()):
                attribute_index = self.rules[rule_index]["attribute"]
                is_reachable[rows, attribute_index] = True
                branch_masks = evaluate_condition(self.rules[rule_index], values[rows, attribute_index])
                for child, mask in enumerate(branch_masks, 2 * rule_index + 1):
                    if child in self.child_rules:
                        stack.append((child, rows[mask | unknown[rows, attribute_index]]))
        return is_reachable

    def rescaled(self, slope: float, intercept: float) -> ADTree:
        """See `Classifier.rescaled`."""
        rules = self.rules.copy() if slope else self.rules[:0]
        rules["yes"] *= slope
        rules["no"] *= slope
        return replace(self, constant=slope * self.constant + intercept, rules=rules)

    @cached_property
    def child_rules(self) -> dict[int, list[int]]:
        """The indices of the rules under each non-leaf node."""
        return group_by_parent(self.rules)

    def to_json(self) -> dict[str, Any]:
        """See `Classifier.to_json`."""
        rules = [
            {"parent": parent, "attribute": attribute, "test": TEST_NAMES[test], "value": value}
            | {"missing": BRANCH_NAMES[missing_branch], "yes": yes_score, "no": no_score, "importance": importance}
            for parent, attribute, test, value, missing_branch, yes_score, no_score, importance in self.rules.tolist()
        ]
        return build_header("adtree", self.attributes, self.categories) | {"constant": self.constant, "rules": rules}

    @classmethod
    def from_json(cls, model: dict[str, Any]) -> ADTree:
        attributes, categories = parse_header(model)
        rules = []
        for rule_index, rule in enumerate(parse_list(model["rules"])):
            attribute_index = parse_index(rule["attribute"], len(attributes), "attribute")
            test, value, branch = rule["test"], parse_number(rule["value"]), rule["missing"]
            if test not in TEST_NAMES or branch not in BRANCH_NAMES:
                raise ValueError(f"rule {rule_index} has an invalid test={test!r:.40} or missing={branch!r:.40}")
            if test == "equals" and value not in range(len(categories.get(attribute_index, ()))):
                raise ValueError(f"rule {rule_index} has the unknown category code {value}")
            parent = parse_index(rule["parent"], 2 * rule_index + 1, "parent")
            numbers = (parse_number(rule[key]) for key in ("yes", "no", "importance"))
            rules.append((parent, attribute_index, TEST_NAMES.index(test), value, BRANCH_NAMES.index(branch), *numbers))
        return cls(attributes, categories, parse_number(model["constant"]), np.array(rules, RULE_DTYPE))

    def _traverse_nodes(self, row_count: int, read_column: ColumnReader) -> Iterator[tuple[int, NDArray, float]]:
        """Yield the attribute index, the row indices and the score of both branches of each rule that a row reaches."""
        stack = [(0, np.arange(row_count, dtype=np.int32))]
        while stack:
            node, rows = stack.pop()
            for rule_index in self.child_rules.get(node, ()) if len(rows) else ():
                rule = self.rules[rule_index]
                values = read_column(int(rule["attribute"]), rows)
                for branch, mask in zip((YES, NO), evaluate_condition(rule, values), strict=True):
                    stack.append((2 * rule_index + branch, rows[mask]))
                    yield int(rule["attribute"]), stack[-1][1], self._program.branch_scores[rule_index, branch]

    @cached_property
    def _program(self) -> ScoringProgram:
        return ScoringProgram.from_rules(self.rules)


def average_trees(trees: Sequence[ADTree]) -> ADTree:
    """Return one tree whose score is the mean score of `trees`."""
    rules = merge_rules([tree.rules for tree in trees])
    rules["importance"] /= len(trees)
    sum_tree = replace(trees[0], constant=sum(tree.constant for tree in trees), rules=rules)
    return sum_tree.rescaled(1 / len(trees), 0.0)
