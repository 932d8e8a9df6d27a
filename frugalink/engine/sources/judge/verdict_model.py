"""Convert verdicts to match weights: for the judged pairs, and through the adapted field model for all others."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Matrix
from frugalink.engine.decision.clustering import cluster_records
from frugalink.engine.evidence.contexts import ScoringContext
from frugalink.engine.inference.adaptation import Adaptation, LabelAdapter, NoisyLabels
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.matcher import Scorer
from frugalink.engine.sources.judge.error_rates import ErrorRates
from frugalink.log_odds import Floats, to_probability
from frugalink.records.table import Pairs

FOLD_COUNT = 4
# Multiples of the adapter's prior standard deviation, and the held-out log-likelihood that each step up must gain.
PRIOR_SCALES, SCALE_PENALTY = (1.0, 2.0, 4.0), 2.0
LOG_ODDS_SHRINKAGE = 0.8  # Of a held-out prediction, for the error that its pair shares with no other.
# A control is among the most extreme of the pairs that have at least these absolute log-odds.
MIN_CONTROL_LOG_ODDS, CONTROL_QUANTILE = 2.0, 0.75
# Larger log-odds grow logarithmically. Non-matches are tempered less, as a few of their many would become links.
MATCH_TEMPERING, NON_MATCH_TEMPERING = 2.0, 6.0
OUTCOMPETED_LOG_ODDS, MAX_FREED_LOG_ODDS = -4.0, -1.0
CORE_LOG_ODDS = 1.5  # In deduplication, records that cluster at this threshold share their verdicts.


@dataclass(frozen=True, eq=False)
class PairGroups:
    """Scored pairs that one verdict decides together: in deduplication those between two cores, otherwise none.

    Attributes:
        indices: The group of each scored pair.
        sizes: For each group, the number of pairs that it decides, unscored ones included.
    """

    indices: NDArray[np.intp]
    sizes: Floats

    @classmethod
    def from_cores(cls, record_count: int, pairs: Pairs, log_odds: Floats) -> PairGroups:
        labels = cluster_records(record_count, pairs, log_odds, CORE_LOG_ODDS)
        cores = Pairs(*np.sort([labels[pairs.left], labels[pairs.right]], axis=0))
        is_within = cores.left == cores.right
        keys = np.where(is_within, -1 - np.arange(len(pairs)), cores.keys)
        _, first_indices, indices = np.unique(keys, return_index=True, return_inverse=True)
        core_sizes = np.bincount(labels).astype(float)
        sizes = np.where(
            is_within, 1 / np.maximum(core_sizes[cores.left] - 1, 1), core_sizes[cores.left] * core_sizes[cores.right]
        )
        return cls(indices, sizes[first_indices])

    @cached_property
    def scored_counts(self) -> NDArray[np.intp]:
        return np.bincount(self.indices)

    def sum_values(self, values: Floats) -> Floats:
        """Return, for each group, the sum of the `values` of its pairs."""
        return np.bincount(self.indices, values, len(self.sizes))


@dataclass(frozen=True, eq=False)
class VerdictModel:
    """What one judge's verdicts imply.

    Attributes:
        control_labels: For each scored pair, 1 if it is a clear match, -1 if a clear non-match, and otherwise 0.
        judged_indices: The indices of the judged pairs among the scored pairs.
        verdicts: The judge's match probability for each of them.
        error_rates: The judge's estimated error rates.
        adaptation: The change to the field model.
        groups: The pairs that share their verdicts.
        weights: The match weight of each scored pair.
    """

    control_labels: NDArray[np.int8]
    judged_indices: NDArray[np.intp]
    verdicts: Floats
    error_rates: ErrorRates
    adaptation: Adaptation
    groups: PairGroups
    weights: Floats


class VerdictLearner:
    """Fits a `VerdictModel` after each round of one job. It compares each pair only once."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._vectors = scorer, dict[int, Matrix]()
        self._cached_adapter: tuple[PairScores, LabelAdapter] | None = None

    def fit_model(self, context: ScoringContext, judged_pairs: Pairs, verdicts: Floats) -> VerdictModel:
        """`judged_pairs` must be sorted by key, so that the result does not depend on the order of the responses."""
        problem, pairs = context.problem, context.pairs
        scores = problem.compute_posterior(pairs, context.field_log_odds, context.evidence_log_odds)
        scores = replace(scores, posterior_log_odds=temper_log_odds(scores.posterior_log_odds))
        indices, is_scored = pairs.find_keys(judged_pairs.keys)
        indices, judged_pairs, verdicts = indices[is_scored], judged_pairs[is_scored], verdicts[is_scored]
        adapter, log_odds = self._get_adapter(scores), scores.posterior_log_odds
        control_labels = _label_controls(log_odds)
        prior_scale, rates = _cross_validate(
            adapter, judged_pairs, verdicts, log_odds[indices], control_labels[indices]
        )
        verdict_weights = rates.compute_weights(verdicts)
        adaptation = adapter.fit(NoisyLabels(judged_pairs, verdict_weights), prior_scale)
        shifts = adaptation.get_shifts(pairs)
        if problem.datasets.is_deduplication:
            groups = PairGroups.from_cores(len(problem.datasets), pairs, log_odds + shifts)
        else:
            groups = PairGroups(np.arange(len(pairs)), np.ones(len(pairs)))
        weights = shifts + groups.sum_values(np.bincount(indices, verdict_weights, len(pairs)))[groups.indices]
        if prior_scale > PRIOR_SCALES[0]:  # The verdicts show that the model is far off.
            weights = _convert_tempered_shifts(context.input_log_odds, weights)
        if len(indices):
            # The fields' score of a pair that competition alone rules out is not calibrated. If a verdict removes
            # its competitor, the pair must become uncertain, and not a link.
            excess = np.maximum(context.input_log_odds + weights - MAX_FREED_LOG_ODDS, 0)
            is_outcompeted = (log_odds < OUTCOMPETED_LOG_ODDS) & (context.input_log_odds > 0) & np.isfinite(log_odds)
            is_outcompeted[indices] = False
            weights[is_outcompeted] -= rates.reliability * excess[is_outcompeted]
        return VerdictModel(control_labels, indices, verdicts, rates, adaptation, groups, weights)

    def _get_adapter(self, scores: PairScores) -> LabelAdapter:
        """Return the adapter of the last round, unless other evidence or an answer has changed the scores."""
        cached = self._cached_adapter
        if not (cached and np.array_equal(cached[0].posterior_log_odds, scores.posterior_log_odds)):
            self._cached_adapter = cached = scores, LabelAdapter(scores, self._get_vectors)
        return cached[1]

    def _get_vectors(self, pairs: Pairs) -> Matrix:
        keys = pairs.keys.tolist()
        if new_keys := [key for key in keys if key not in self._vectors]:
            vectors = self._scorer.compute_vectors(Pairs.from_keys(np.array(new_keys, np.int64)))
            self._vectors.update(zip(new_keys, vectors, strict=True))
        return np.array([self._vectors[key] for key in keys]) if keys else self._scorer.compute_vectors(pairs)


def temper_log_odds(log_odds: Floats) -> Floats:
    """Compress large log-odds logarithmically. A model can be confidently wrong about a whole class of pairs."""
    scale = np.where(log_odds > 0, MATCH_TEMPERING, NON_MATCH_TEMPERING)
    return scale * np.arcsinh(log_odds / scale)


def _convert_tempered_shifts(log_odds: Floats, shifts: Floats) -> Floats:
    """Return the weights that shift the tempered `log_odds` by `shifts`. Only a loss of confidence is amplified."""
    log_odds = np.nan_to_num(log_odds, posinf=0, neginf=0)
    shifted = temper_log_odds(log_odds) + shifts
    limit = np.where(shifted * log_odds > 0, abs(log_odds) + abs(shifts), abs(shifted))
    scale = np.where(shifted > 0, MATCH_TEMPERING, NON_MATCH_TEMPERING)
    restored = (scale * np.sinh(shifted.clip(-50, 50) / scale)).clip(-limit, limit)
    return np.where(shifts == 0, 0, restored - log_odds)


def _label_controls(log_odds: Floats) -> NDArray[np.int8]:
    """Return 1 for a clear match and -1 for a clear non-match. Ranks are used, as the scores may be miscalibrated."""
    labels = np.zeros(len(log_odds), np.int8)
    for label in (1, -1):
        margins = label * log_odds
        if len(confident_margins := margins[margins > MIN_CONTROL_LOG_ODDS]):
            labels[margins >= np.quantile(confident_margins, CONTROL_QUANTILE, method="lower")] = label
    return labels


def _cross_validate(
    adapter: LabelAdapter, pairs: Pairs, verdicts: Floats, log_odds: Floats, control_labels: NDArray[np.int8]
) -> tuple[float, ErrorRates]:
    """Return the prior scale that best predicts held-out verdicts, and the error rates under its predictions."""
    is_control, control_log_odds = control_labels != 0, np.where(control_labels > 0, np.inf, -np.inf)
    weights = ErrorRates.from_verdicts(verdicts[is_control], control_log_odds[is_control]).compute_weights(verdicts)
    predictions, folds = np.tile(log_odds, (len(PRIOR_SCALES), 1)), np.arange(len(pairs)) % FOLD_COUNT
    for (row, scale), fold in product(enumerate(PRIOR_SCALES), np.unique(folds)):
        adaptation = adapter.fit(NoisyLabels(pairs[folds != fold], weights[folds != fold]), scale)
        predictions[row, folds == fold] += adaptation.get_shifts(pairs[folds == fold])
    probability = to_probability(LOG_ODDS_SHRINKAGE * predictions)
    log_likelihoods = np.log1p(probability * np.expm1(weights)).sum(axis=1)
    best_row = (log_likelihoods - SCALE_PENALTY * np.arange(len(PRIOR_SCALES))).argmax()
    error_rates = ErrorRates.from_verdicts(verdicts, np.where(is_control, control_log_odds, predictions[best_row]))
    return PRIOR_SCALES[best_row], error_rates
