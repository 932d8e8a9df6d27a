"""Score blocks of rows with SIMD loops.

Scores are summed in 32-bit fixed point. That is as precise as float32 and as fast, and the sum is exact, so it does
not depend on the order of the rules or on the other rows of a batch.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.adtree.rules import EQUALS, MISSING, Rules, group_by_parent
from frugalink.classifiers.base import Matrix, Scores, to_columns
from frugalink.jit import non_allocating_kernel

BLOCK_SIZE = 1024  # Rows scored together, so that their columns and masks stay in the CPU cache.
MIN_POSITIVE_FLOAT32 = np.finfo(np.float32).smallest_subnormal
# A step selects `outputs[branch]` for each row of the mask `accumulators[source]`. If `target` is 0, it adds them to
# the scores in `accumulators[0]`. Otherwise it stores them in `accumulators[target]`, as the mask of a child node.
STEP_DTYPE = np.dtype(
    [("column", "i4"), ("is_equality", "i4"), ("value", "f4"), ("source", "i4"), ("target", "i4"), ("outputs", "i4", 3)]
)


@dataclass(frozen=True)
class ScoringProgram:
    """The rules of a tree as depth-first steps, so that only the masks of one path are in use at a time."""

    steps: NDArray[np.void]
    attributes: NDArray[np.int32]  # The attribute index of each `column`.
    unit: float  # The log-odds that a fixed-point score of 1 represents.
    branch_scores: Scores  # By rule and branch: the log-odds that the steps add.

    @classmethod
    def from_rules(cls, rules: Rules) -> ScoringProgram:
        scores = np.column_stack([np.zeros(len(rules)), rules["yes"], rules["no"]])
        unit = float(np.ldexp(1.0, np.frexp(1.001 * abs(scores).max(axis=1).sum() + 1e-300)[1] - 31))
        scores = np.rint(scores / unit)
        child_rules, schedule = group_by_parent(rules), []
        stack = [(rule_index, 0, 1) for rule_index in child_rules.get(0, ())]
        while stack:  # Branch 0 adds the scores of a rule; YES or NO computes the mask of that child.
            rule_index, branch, source = stack.pop()
            schedule.append((rule_index, branch, source))
            if branch:
                stack += [(child, 0, source + 1) for child in child_rules[2 * rule_index + branch]]
            else:
                stack += [(rule_index, child, source) for child in (1, 2) if 2 * rule_index + child in child_rules]
        rule_indices, branches, sources = np.array(schedule, np.intp).reshape(-1, 3).T
        step_rules, steps = rules[rule_indices], np.empty(len(schedule), STEP_DTYPE)
        attributes, steps["column"] = np.unique(step_rules["attribute"], return_inverse=True)
        steps["is_equality"] = step_rules["test"] == EQUALS
        steps["value"] = np.where(step_rules["test"] == MISSING, -np.inf, step_rules["value"])
        steps["source"], steps["target"] = sources, np.where(branches, sources + 1, 0)
        outputs = np.where(branches[:, None], -np.eye(3)[branches], scores[rule_indices])
        outputs[:, 0] = outputs[np.arange(len(steps)), step_rules["missing"]]
        steps["outputs"] = outputs
        return cls(steps, attributes, unit, scores * unit)

    def compute_scores(self, values: Matrix) -> Scores:
        """Return the sum of the rules' scores for each row. A Fortran-ordered `values` is not copied."""
        columns = _allocate_blocks(len(self.attributes) + 1).view(np.float32)
        accumulators = _allocate_blocks(self.steps["source"].max(initial=1) + 1)
        accumulators[1] = -1  # Every row reaches the root.
        sums = np.empty(len(values), np.int32)
        _run_steps(to_columns(values), self.attributes, self.steps, columns, accumulators, sums)
        return sums * np.float64(self.unit)


def _allocate_blocks(block_count: int) -> NDArray[np.int32]:
    """Return zeroed blocks that start at a cache line, so that no SIMD access spans two lines."""
    buffer = np.zeros(block_count * BLOCK_SIZE + 16, np.int32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][: block_count * BLOCK_SIZE].reshape(block_count, BLOCK_SIZE)


@non_allocating_kernel
def _run_steps(
    values: Matrix, attributes: NDArray[np.int32], steps: Any, columns: Matrix, accumulators: Any, sums: Any
) -> None:
    """Fill `sums` from `values`, which has one row for each attribute. The inner loops compile to branchless SIMD."""
    for start in range(0, len(sums), BLOCK_SIZE):
        row_count = min(BLOCK_SIZE, len(sums) - start)
        for index in range(len(attributes)):
            for i in range(row_count):
                columns[index, i] = values[attributes[index], np.uint64(start + i)]
        for step in steps:
            column, threshold = columns[step.column], step.value
            if step.is_equality:
                for i in range(row_count):
                    columns[-1, i] = abs(column[i] - threshold)
                column, threshold = columns[-1], MIN_POSITIVE_FLOAT32
            mask, target = accumulators[step.source], accumulators[step.target]
            missing, yes, no = step.outputs[0], step.outputs[1], step.outputs[2]
            if step.target:
                for i in range(row_count):
                    target[i] = mask[i] & (missing if column[i] != column[i] else yes if column[i] < threshold else no)
            else:
                for i in range(row_count):
                    target[i] += mask[i] & (missing if column[i] != column[i] else yes if column[i] < threshold else no)
        for i in range(row_count):
            sums[np.uint64(start + i)], accumulators[0, i] = accumulators[0, i], 0
