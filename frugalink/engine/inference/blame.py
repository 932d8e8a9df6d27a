"""Blame: decompose a pair's posterior log-odds into additive contributions of attributes."""

from dataclasses import dataclass

import numpy as np

from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs

INTERCEPT, COMPETING_CANDIDATES, CONSTRAINT = "intercept", "competing candidates", "answer or rule"


@dataclass(frozen=True, eq=False)
class Blame:
    attribute_names: tuple[str, ...]
    contributions: Floats  # Log-odds, of shape (pair_count, attribute_count).
    values: Floats  # The attribute value behind each contribution, or NaN.


def compute_blame(problem: LinkageProblem, scores: PairScores, pairs: Pairs, evidence_blame: Blame | None) -> Blame:
    """Return contributions that sum to the posterior log-odds of each of `pairs`."""
    names, intercept, contributions, values = problem.scorer.compute_blame(pairs)
    field_blame = Blame(tuple(names), contributions, values.astype(float))
    parts = [_create_term(INTERCEPT, np.full(len(pairs), intercept)), field_blame]
    if evidence_blame is not None:
        parts.append(evidence_blame)
    unconstrained_log_odds = sum(part.contributions.sum(axis=1) for part in parts)
    indices, is_scored = scores.pairs.find_keys(pairs.keys)
    residual = np.where(is_scored, np.append(scores.posterior_log_odds, 0)[indices] - unconstrained_log_odds, 0)
    is_constrained = np.isinf(residual)
    parts.append(_create_term(COMPETING_CANDIDATES, np.where(is_constrained, 0, residual)))
    parts.append(_create_term(CONSTRAINT, np.where(is_constrained, residual, 0)))
    return Blame(
        tuple(name for part in parts for name in part.attribute_names),
        np.hstack([part.contributions for part in parts]),
        np.hstack([part.values for part in parts]),
    )


def _create_term(name: str, contributions: Floats) -> Blame:
    """Create the blame of a single term that has no attribute value."""
    return Blame((name,), contributions[:, None], np.full((len(contributions), 1), np.nan))
