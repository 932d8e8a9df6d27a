"""Tabulate the benefit of every subset of a round's actions, for the most uncertain pairs and records."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.evidence.source import Scope, Targets
from frugalink.engine.evidence.source_set import AcquisitionAction, SourceSet
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs

MAX_ROUND_ACTIONS = 8  # A table has a column for each subset of them. Less valuable actions wait for a later round.
MAX_CELLS, MIN_ROWS = 400_000, 2000  # In the tables of pairs, and again of records.


class BenefitTerm(NamedTuple):
    """The benefit of acquiring a set of actions, for each of some pairs or records."""

    action_mask: int  # Over `SourceSet.actions`.
    is_pairwise: bool
    indices: NDArray[np.integer]  # Distinct indices of scored pairs, or of records.
    values: Floats
    is_additive: bool = False  # Otherwise terms are substitutes: a set of actions has the largest of its subsets'.


@dataclass(frozen=True, eq=False)
class BenefitTables:
    """One row for each uncertain pair, then for each record that may have a missed match, whose other index is -1."""

    actions: list[AcquisitionAction]  # The bits of a column index.
    left: Targets
    right: Targets
    tables: Floats  # By row and mask of `actions`.
    pair_count: int

    @classmethod
    def from_terms(
        cls, terms: Sequence[BenefitTerm], pairs: Pairs, sources: SourceSet, unavailable_names: Collection[str]
    ) -> BenefitTables:
        bits = _select_actions(terms, sources, unavailable_names)
        terms = [term for term in terms if set(list_bits(term.action_mask)) <= set(bits)]
        masks, blocks = np.arange(1 << len(bits)), []
        for is_pairwise, size in ((True, len(pairs)), (False, len(sources.records))):
            block_terms, best_values = [term for term in terms if term.is_pairwise == is_pairwise], np.zeros(size)
            for term in block_terms:
                best_values[term.indices] = np.maximum(best_values[term.indices], term.values)
            indices = select_largest(best_values, max(MAX_CELLS // len(masks), MIN_ROWS))
            rows = np.full(size, -1)
            rows[indices], tables = np.arange(len(indices)), np.zeros((len(masks), len(indices)))
            for term in sorted(block_terms, key=lambda term: term.is_additive):
                mask = sum(1 << bits.index(bit) for bit in list_bits(term.action_mask))
                values = np.zeros(len(indices) + 1)  # The last element takes the unselected indices.
                values[rows[term.indices]] = term.values
                for superset in masks[masks & mask == mask]:
                    (np.add if term.is_additive else np.maximum)(tables[superset], values[:-1], out=tables[superset])
            blocks.append((indices, tables.T))
        (pair_indices, pair_tables), (records, record_tables) = blocks
        pairs, is_right = pairs[pair_indices], sources.records.table_indices[records] == 1
        left = np.r_[pairs.left, np.where(is_right, -1, records)]
        right = np.r_[pairs.right, np.where(is_right, records, -1)]
        actions = [sources.actions[bit] for bit in bits]
        return cls(actions, left, right, np.ascontiguousarray(np.concatenate([pair_tables, record_tables])), len(pairs))

    def get_targets(self, scope: Scope) -> tuple[NDArray[np.intp], Targets]:
        """Return rows, and for each the target of a request that gives it an action of `scope`."""
        if scope == "pair":
            return np.arange(self.pair_count), (self.left << 32 | self.right)[: self.pair_count]
        targets = {"left": self.left, "right": self.right, "either": np.r_[self.left, self.right]}[scope]
        indices = np.flatnonzero(targets >= 0)
        return indices % len(self.tables), targets[indices]

    def compute_cost_reduction(self, masks: NDArray[np.int64]) -> float:
        """Requests for either dataset discover mostly the same missed matches, so only the larger total counts."""
        benefits = self.tables[np.arange(len(masks)), masks]
        discovery_benefit = max(benefits[self.left < 0].sum(), benefits[self.right < 0].sum())
        return float(benefits[: self.pair_count].sum() + discovery_benefit)


def list_bits(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def _select_actions(terms: Sequence[BenefitTerm], sources: SourceSet, unavailable_names: Collection[str]) -> list[int]:
    """Return the sorted bits of the available actions with the highest benefit for their price."""
    scores = np.zeros(len(sources.actions))
    for term in terms:
        bits = list_bits(term.action_mask)
        scores[bits] = np.maximum(scores[bits], term.values.max(initial=0) / len(bits))
    for bit, action in enumerate(sources.actions):
        prices = [provider.price for provider in action.source.providers if provider.name not in unavailable_names]
        scores[bit] /= max(min(prices, default=np.inf), 1e-9)
    return select_largest(scores, MAX_ROUND_ACTIONS).tolist()


def select_largest(values: Floats, limit: int) -> NDArray[np.intp]:
    """Return the sorted indices of at most `limit` of the largest positive `values`."""
    indices = np.flatnonzero(values > 0)
    if len(indices) <= limit:
        return indices
    cutoff = np.partition(values := values[indices], -limit)[-limit]
    selected_mask = values > cutoff
    selected_mask[np.flatnonzero(values == cutoff)[: limit - selected_mask.sum()]] = True
    return indices[selected_mask]
