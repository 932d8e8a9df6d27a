"""Convert the sources' observations to a match weight for each pair."""

import math
from copy import copy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Classifier, Matrix
from frugalink.engine.evidence.contexts import ScoringContext
from frugalink.engine.evidence.evidence_set import EvidenceSet
from frugalink.engine.evidence.source import LEFT_PREFIX, RIGHT_PREFIX, Attributes, EvidenceSource, Mask, Observations
from frugalink.engine.evidence.source_set import SourceSet
from frugalink.engine.inference.belief_propagation import Cardinality
from frugalink.engine.inference.blame import Blame
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.model import Model
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs


@dataclass(frozen=True, eq=False)
class EvidenceScores:
    """The candidate pairs and the discovered pairs, with the attributes of those that have evidence."""

    problem: LinkageProblem  # With the cardinality that the evidence shows.
    pairs: Pairs
    field_log_odds: Floats
    acquired_masks: NDArray[np.int32]
    found_masks: NDArray[np.int32]  # The actions of the sources that found something for the pair.
    reliabilities: dict[str, float]  # By source name.
    evidence_indices: NDArray[np.intp]  # The other pairs keep exactly their log-odds without evidence.
    # The remaining fields have one row for each of `evidence_indices`.
    classified_mask: Mask  # The pairs with evidence from a trained source. The classifier applies only to them.
    saturated_masks: NDArray[np.int32]  # The actions that would not change the pair's prior weights.
    columns: Attributes
    prior_weights: Attributes  # By `SourcePrior.attribute_name`.

    @classmethod
    def from_evidence(
        cls, problem: LinkageProblem, sources: SourceSet, evidence: EvidenceSet, model: Model | None = None
    ) -> EvidenceScores:
        """Adapt to the job the prior of each source that `model` was not trained with. In training, `model` is None."""
        trained_sources = list_trained_sources(sources, model)
        active_sources = [source for source in sources.sources if source.providers or source in trained_sources]
        discovered_keys = {source: source.discover_pairs(evidence) for source in active_sources}
        pairs, field_log_odds = problem.extend_candidates(np.unique(np.concatenate([*discovered_keys.values()])))
        acquired_masks = sources.compute_acquired_masks(evidence, pairs)
        covered_masks = {source: acquired_masks & sources.get_action_mask(source) > 0 for source in active_sources}
        classified_mask, has_evidence = np.zeros((2, len(pairs)), bool)
        for source, keys in discovered_keys.items():
            for mask in (has_evidence, classified_mask) if source in trained_sources else (has_evidence,):
                mask |= covered_masks[source]
                mask[pairs.find_keys(keys)[0]] = True

        indices, (found_masks, saturated_masks) = np.flatnonzero(has_evidence), np.zeros((2, len(pairs)), np.int32)
        columns_by_source: dict[EvidenceSource, Attributes] = {}
        weights, reliabilities, untrained_observations = {}, {}, {}
        for source in active_sources:
            observations, is_trained = source.extract_observations(evidence, pairs[indices]), source in trained_sources
            is_found = covered_masks[source][indices] if observations.found_mask is None else observations.found_mask
            found_masks[indices[is_found]] |= sources.get_action_mask(source)
            columns_by_source[source] = observations.columns
            if observations.saturated_mask is not None and not is_trained:
                saturated_masks[indices[observations.saturated_mask]] |= sources.get_action_mask(source)
            if source.prior and observations.weights is not None:
                weights[source.prior.attribute_name] = _scatter_rows(observations.weights, indices, len(pairs), 0.0)
                if not is_trained:
                    untrained_observations[source.prior.attribute_name] = observations

        def create_context(is_trained: bool, source_columns: Attributes) -> ScoringContext:
            total_weights = sum(weights.values(), np.zeros(len(pairs)))
            return ScoringContext(problem, pairs, field_log_odds, total_weights, is_trained, indices, source_columns)

        if model and untrained_observations and len(indices):
            miss_probability = model.blocking_miss_probability.max()
            weights |= _adapt_weights(create_context(False, {}), untrained_observations, miss_probability)
        extra_match_factors = np.zeros(2)
        for source in active_sources:
            if source.prior and (
                estimate := source.estimate_weights(
                    evidence, create_context(source in trained_sources, columns_by_source[source])
                )
            ):
                name, reliabilities[source.name] = source.prior.attribute_name, estimate.reliability
                weights[name] = weights.get(name, 0.0) + estimate.weights
                has_evidence |= estimate.weights != 0
                if source not in trained_sources:
                    extra_match_factors = np.maximum(extra_match_factors, estimate.extra_match_factors)

        rows, columns = np.flatnonzero(has_evidence), {**columns for columns in columns_by_source.values()}
        if len(rows) > len(indices):
            observed_rows = np.searchsorted(rows, indices)
            columns = {
                name: _scatter_rows(column, observed_rows, len(rows), np.nan) for name, column in columns.items()
            }
        if problem.datasets.is_deduplication:
            symmetrize_columns(columns)
        weights = {name: column[rows] for name, column in weights.items()}
        by_row = classified_mask[rows], saturated_masks[rows], columns | weights, weights
        return cls(
            _relax_cardinality(problem, extra_match_factors),
            pairs,
            field_log_odds,
            acquired_masks,
            found_masks,
            reliabilities,
            rows,
            *by_row,
        )

    @property
    def prior_weight(self) -> Floats:
        """The sum over sources, for each of `evidence_indices`."""
        return sum(self.prior_weights.values(), np.zeros(len(self.evidence_indices)))

    def build_matrix(self, attribute_names: tuple[str, ...]) -> Matrix:
        """Return a classifier's input. An attribute of a source that this job lacks counts as not acquired."""
        missing = np.full(len(self.evidence_indices), np.nan)
        return np.stack([self.columns.get(name, missing) for name in attribute_names], axis=1, dtype=np.float32)

    def compute_log_odds(self, classifier: Classifier | None) -> Floats:
        log_odds = np.zeros(len(self.pairs))
        log_odds[self.evidence_indices] = self.prior_weight
        if classifier is not None:
            matrix = self.build_matrix(classifier.attributes)[self.classified_mask]
            log_odds[self.evidence_indices[self.classified_mask]] += classifier.log_odds(matrix)
        return log_odds

    def compute_posterior(self, classifier: Classifier | None) -> PairScores:
        return self.problem.compute_posterior(self.pairs, self.field_log_odds, self.compute_log_odds(classifier))

    def compute_blame(self, pairs: Pairs, classifier: Classifier | None) -> Blame:
        """Split the evidence log-odds of `pairs` by attribute. The classifier's constant goes to its first prior."""
        rows, has_evidence = self.pairs[self.evidence_indices].find_keys(pairs.keys)
        rows = rows[has_evidence]
        names = tuple(dict.fromkeys([*(classifier.attributes if classifier else ()), *self.prior_weights]))
        contributions, values = np.zeros((len(pairs), len(names))), np.full((len(pairs), len(names)), np.nan)
        constants = np.zeros(len(rows))
        if classifier:
            matrix, count = self.build_matrix(classifier.attributes)[rows], len(classifier.attributes)
            constant, terms = classifier.blame(matrix)
            constants += constant * self.classified_mask[rows]
            contributions[has_evidence, :count] = terms * self.classified_mask[rows, None]
            values[has_evidence, :count] = matrix
        for name, weights in self.prior_weights.items():
            contributions[has_evidence, names.index(name)] += weights[rows]
            values[:, names.index(name)] = np.nan
        if classifier:
            trained_names = (name for name in self.prior_weights if name in classifier.attributes)
            contributions[has_evidence, names.index(next(trained_names, names[0]))] += constants
        return Blame(tuple(f"evidence: {name}" for name in names), contributions, values)


def list_trained_sources(sources: SourceSet, model: Model | None) -> list[EvidenceSource]:
    """Return the sources whose attributes the evidence classifier of `model` has, or will have if `model` is None."""
    if model is None:
        return [source for source in sources.sources if source.providers]
    attributes = model.evidence_classifier.attributes if model.evidence_classifier else ()
    return [
        source
        for source in sources.sources
        if (source.prior and source.prior.attribute_name in attributes)
        or any(name.startswith(f"{source.name}: ") for name in attributes)
    ]


def _adapt_weights(
    context: ScoringContext, observations: dict[str, Observations], miss_probability: float
) -> Attributes:
    """Return the weights of `observations` after one EM step."""
    indices = context.observed_indices
    # Where blocking misses most matches, a pair with low field log-odds is as likely as a random pair.
    field_log_odds = (context.input_log_odds - context.evidence_log_odds)[indices]
    random_log_odds = np.log(miss_probability / max(map(len, context.problem.datasets.tables)))
    deficit, corrections, pair_count = np.maximum(random_log_odds - field_log_odds, 0), {}, len(context.pairs)
    for name, observed in observations.items():
        corrections[name] = deficit * (False if observed.agreement_mask is None else observed.agreement_mask)
        deficit = deficit - corrections[name]  # Only the first source that agrees corrects a pair.
    total_correction = sum(corrections.values(), np.zeros(len(indices)))
    probability = context.compute_probability(_scatter_rows(total_correction, indices, pair_count, 0.0))[indices]
    adapted = {}
    for name, observed in observations.items():
        weights = observed.reestimate_weights(probability) if observed.reestimate_weights else observed.weights
        adapted[name] = _scatter_rows(weights + corrections[name], indices, pair_count, 0.0)
    return adapted


def _relax_cardinality(problem: LinkageProblem, min_factors: Floats) -> LinkageProblem:
    model = problem.cardinality_model
    is_declared = not model.merge_exact_duplicates
    if is_declared or problem.datasets.is_deduplication or (min_factors <= model.extra_match_factors).all():
        return problem
    factors = np.maximum(min_factors, model.extra_match_factors).tolist()
    left_penalty, right_penalty = (-math.log(factor) if factor else 0.0 for factor in factors)
    left_side, right_side = ("many" if factor else "one" for factor in reversed(factors))
    problem = copy(problem)  # Unlike `replace`, this keeps the caches.
    problem.cardinality_model = replace(
        model,
        cardinality=cast(Cardinality, f"{left_side}-to-{right_side}"),
        left_extra_match_penalty=left_penalty,
        right_extra_match_penalty=right_penalty,
    )
    return problem


def _scatter_rows(values: Floats, indices: NDArray[np.intp], row_count: int, default: float) -> Floats:
    column = np.full(row_count, default)
    column[indices] = values
    return column


def symmetrize_columns(columns: Attributes) -> None:
    """Replace each left and right attribute by its minimum and maximum: in deduplication a pair has no sides."""
    for name in [name.removeprefix(LEFT_PREFIX) for name in columns if name.startswith(LEFT_PREFIX)]:
        left, right = columns.pop(LEFT_PREFIX + name), columns.pop(RIGHT_PREFIX + name)
        columns[f"smaller: {name}"], columns[f"larger: {name}"] = np.minimum(left, right), np.fmax(left, right)
