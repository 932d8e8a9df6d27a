"""The value of information: the expected reduction in misclassification cost for each set of actions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.costs import ErrorCosts
from frugalink.engine.effect_model import EffectModel, ShiftDistribution
from frugalink.engine.model import Model
from frugalink.log_odds import Floats
lazy from frugalink.engine.evidence.benefit_tables import BenefitTerm, list_bits, select_largest
lazy from frugalink.engine.evidence.posterior import Posterior
lazy from frugalink.engine.evidence.scoring import EvidenceScores, list_trained_sources
lazy from frugalink.engine.evidence.source_set import SourceSet

MAX_PAIRS = 50_000  # Less uncertain ones wait for a later round.
MIN_ERROR_PROBABILITY = 2e-4  # No evidence is considered for a pair below it.
PRIOR_STRENGTH = 4.0  # The pseudo-count, in total probability change, of an action's modelled effect.
# A source is dropped once it was expected to change probabilities by SAMPLE_CHANGE, and did less than MIN_YIELD of it.
SAMPLE_CHANGE, MIN_YIELD = 6.0, 0.02

# By action name: the expected and the observed total change in match probabilities.
type ProbabilityChanges = Mapping[str, tuple[float, float]]


class ValueEstimator:
    """Uses the effects in `model`, and the prior effects of each source that has none there."""

    def __init__(self, sources: SourceSet, model: Model, costs: ErrorCosts) -> None:
        self.sources, self.model, self.costs = sources, model, costs
        self.trained_sources = list_trained_sources(sources, model)
        effects = dict(model.effect_model.effects) if model.effect_model else {}
        trained_names = {*added for _, added in effects}
        for source in sources.sources:
            if source.prior and trained_names.isdisjoint({*added for _, added in source.prior.effects}):
                effects |= source.prior.effects
        self._effect_model = EffectModel(effects, {})

    def list_benefit_terms(self, posterior: Posterior, changes: ProbabilityChanges) -> list[BenefitTerm]:
        """Scale each action's modelled benefit by the ratio of its observed to its expected `changes`."""
        scores, terms = posterior.scores, []
        risk = scores.compute_error_probability(self.costs.threshold_log_odds)
        pair_indices = select_largest(np.where(risk > MIN_ERROR_PROBABILITY, risk, 0), MAX_PAIRS)
        irrelevant_masks = self._find_irrelevant_actions(posterior.evidence_scores, pair_indices)
        for rows, added_mask, effect in self._iter_effects(posterior.evidence_scores.acquired_masks[pair_indices]):
            indices = pair_indices[rows[irrelevant_masks[rows] & added_mask == 0]]
            values = effect.compute_cost_reduction(scores.posterior_log_odds[indices], self.costs)
            terms.append(BenefitTerm(added_mask, True, indices, values))
        missed_cost = posterior.missed_match_probability * self.costs.fn_cost * self.sources.get_discovery_mask()
        records = np.flatnonzero(missed_cost)
        for added_mask, rates in self._compute_discovery_rates(posterior).items():
            terms.append(BenefitTerm(added_mask, False, records, (missed_cost * rates)[records]))
        yields = self._estimate_yields(changes, posterior.evidence_scores.reliabilities)
        for term in terms:
            action_yields = yields[list_bits(term.action_mask)]
            term.values[:] *= action_yields.mean() * action_yields.all()
        return terms

    def measure_changes(self, before: Posterior, after: Posterior) -> ProbabilityChanges:
        """Return the expected and observed effect of the evidence acquired between `before` and `after`."""
        expected, old_masks = defaultdict[int, float](float), before.evidence_scores.acquired_masks
        pairs, log_odds = after.scores.pairs, before.scores.posterior_log_odds
        indices, is_scored = pairs.find_keys(before.scores.pairs.keys)
        indices, old_masks, log_odds = indices[is_scored], old_masks[is_scored], log_odds[is_scored]
        added_masks = after.evidence_scores.acquired_masks[indices] & ~old_masks
        changed = np.flatnonzero((added_masks > 0) & (np.abs(log_odds) < -np.log(MIN_ERROR_PROBABILITY)))
        for rows, added_mask, effect in self._iter_effects(old_masks[changed]):
            covered = changed[rows[added_masks[changed[rows]] == added_mask]]
            expected[added_mask] += effect.compute_expected_change(log_odds[covered]).sum()
        record_masks = after.acquired_masks & ~before.acquired_masks
        for added_mask, rates in self._compute_discovery_rates(before).items():
            expected[added_mask] += (before.missed_match_probability * rates)[record_masks == added_mask].sum()

        cause_masks, change = record_masks[pairs.left] | record_masks[pairs.right], after.scores.probability.copy()
        cause_masks[indices] = added_masks
        change[indices] = np.abs(change[indices] - before.scores.probability[is_scored])
        # Where several sources covered a pair and some found something, only those get the credit.
        found_masks = cause_masks & after.evidence_scores.found_masks
        rows = np.flatnonzero(cause_masks)
        masks, inverse = np.unique(np.where(found_masks, found_masks, cause_masks)[rows], return_inverse=True)
        observed = dict(zip(masks.tolist(), np.bincount(inverse, change[rows]).tolist(), strict=True))
        totals = np.zeros((len(self.sources.actions), 2))
        for column, changes_by_mask in enumerate((expected, observed)):
            for mask, total in changes_by_mask.items():
                totals[list_bits(mask), column] += total / max(mask.bit_count(), 1)
        rounded = zip(self.sources.action_names, totals.round(3).tolist(), strict=True)
        return {name: (total[0], total[1]) for name, total in rounded if any(total)}

    def _estimate_yields(self, changes: ProbabilityChanges, reliabilities: Mapping[str, float]) -> Floats:
        """Return the factor on each action's modelled benefit. It is zero for a source that has proved useless."""
        sources = self.sources
        expected, observed = np.array([changes.get(name, (0, 0)) for name in sources.action_names], float).T
        yields = np.minimum((observed + PRIOR_STRENGTH) / (expected + PRIOR_STRENGTH), 3)
        for source in sources.sources:
            bits = list_bits(sources.get_action_mask(source))
            is_useless = expected[bits].sum() > max(SAMPLE_CHANGE, observed[bits].sum() / MIN_YIELD)
            yields[bits] *= 0.0 if is_useless else reliabilities.get(source.name, 1.0)
        return yields

    def _iter_effects(self, masks: NDArray[np.int32]) -> Iterator[tuple[NDArray[np.intp], int, ShiftDistribution]]:
        """Yield (indices into the acquired `masks`, mask of added actions, effect)."""
        for mask in np.unique(masks).tolist():
            rows = np.flatnonzero(masks == mask)
            for added_mask, effect in self._effect_model.get_effects(self.sources.action_names, mask).items():
                yield rows, added_mask, effect

    def _compute_discovery_rates(self, posterior: Posterior) -> dict[int, Floats]:
        """Return, by mask of added actions, the probability that they discover each record's missed match."""
        group_keys = posterior.acquired_masks.astype(np.int64) << 1 | self.sources.records.table_indices
        distinct_keys = np.unique(group_keys)
        groups, records = np.searchsorted(distinct_keys, group_keys), np.zeros(len(distinct_keys), np.intp)
        records[groups] = np.arange(len(groups))  # Any record of each group.
        rates, coverage = defaultdict[int, Floats](lambda: np.zeros(len(records))), posterior.opposite_coverage[records]
        for opposite_masks, weights in ((0, 1 - coverage), (posterior.opposite_masks[records], coverage)):
            for rows, added_mask, effect in self._iter_effects(posterior.acquired_masks[records] | opposite_masks):
                is_possible = (added_mask & ~posterior.action_masks[records[rows]]) == 0
                rates[added_mask][rows] += is_possible * weights[rows] * effect.discovery_rate
        return {added_mask: group_rates[groups] for added_mask, group_rates in rates.items() if group_rates.any()}

    def _find_irrelevant_actions(self, scores: EvidenceScores, pair_indices: NDArray[np.intp]) -> NDArray[np.int32]:
        """Return, for each of `pair_indices`, the mask of the actions that cannot change its score."""
        masks, has_evidence = (
            np.zeros(len(pair_indices), np.int32),
            np.isin(pair_indices, scores.evidence_indices, kind="table"),
        )
        rows, classifier = (
            np.searchsorted(scores.evidence_indices, pair_indices[has_evidence]),
            self.model.evidence_classifier,
        )
        masks[has_evidence] = scores.saturated_masks[rows]
        # The classifier is the only reader of a source that adds no weights of its own.
        sources = [
            source
            for source in self.trained_sources
            if source.is_self_contained and not (source.prior and source.prior.attribute_name in scores.prior_weights)
        ]
        if classifier and sources:
            values = scores.build_matrix(classifier.attributes)[rows]
            is_reachable = classifier.could_read(values, np.isnan(values))
            for source in sources:
                columns = [name.startswith(f"{source.name}: ") for name in classifier.attributes]
                masks[has_evidence] |= ~is_reachable[:, columns].any(axis=1) * self.sources.get_action_mask(source)
        return masks
