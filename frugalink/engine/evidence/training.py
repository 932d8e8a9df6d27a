"""Fit the evidence classifier and the effect model, on simulated acquisition runs over the training sample.

A real run acquires only part of the evidence. Each simulated run therefore reveals the sample in random order, and
the classifier is trained on its stages. It sees every combination of acquired and missing evidence that will occur,
and the transitions between stages show how far each action shifts a pair.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, compress

import numpy as np
from numpy.typing import NDArray

from frugalink import classifiers
from frugalink.engine.effect_model import QUANTILES, EffectModel, Effects, ShiftDistribution
from frugalink.engine.evidence.evidence_set import EvidenceSet
from frugalink.engine.evidence.scoring import EvidenceScores
from frugalink.engine.evidence.source import Mask
from frugalink.engine.evidence.source_set import SourceSet
from frugalink.engine.evidence.training_sample import TrainingSampler
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem, estimate_blocking_miss_probability
from frugalink.engine.model import Model
from frugalink.log_odds import Floats, to_probability
from frugalink.records.table import Labels, Pairs

SIMULATION_COUNT = 4
STAGE_FRACTIONS = (0.2, 0.45, 0.7)  # The fraction of the sample that each intermediate stage has.
MIN_MATCH_COUNT = 8  # That a transition between two action masks needs for an effect to be estimated.


@dataclass(eq=False)
class SimulationStage:
    evidence: EvidenceSet
    scores: EvidenceScores
    labels: NDArray[np.int8]
    evidence_log_odds: Floats  # Held out: no pair's value depends on its own label.

    def compute_posterior(self, problem: LinkageProblem) -> PairScores:
        return problem.compute_posterior(self.scores.pairs, self.scores.field_log_odds, self.evidence_log_odds)


def fit_evidence_model(
    problem: LinkageProblem, model: Model, labels: Labels, sampler: TrainingSampler, kind: classifiers.ClassifierKind
) -> tuple[Model, list[PairScores]]:
    """Return `model` with its evidence parts, and the held-out scores of each stage."""
    sources = sampler.sources

    def create_stage(evidence: EvidenceSet) -> SimulationStage:
        scores = EvidenceScores.from_evidence(problem, sources, evidence)
        return SimulationStage(evidence, scores, labels.get_labels(scores.pairs), scores.compute_log_odds(None))

    first, last = create_stage(sources.create_evidence()), create_stage(sampler.evidence)
    runs = [[first, *map(create_stage, _simulate_run(sampler)), last] for _ in range(SIMULATION_COUNT)]
    stages = [first, *(*run[1:-1] for run in runs), last]
    for _ in range(2):  # The first fit changes the scores of competing candidates, so it is repeated against them.
        classifier = _fit_classifier(problem, stages, kind, sampler.rng)
    posteriors = {stage: stage.compute_posterior(problem) for stage in stages}
    counts = [
        problem.count_missed_matches(scores, labels.matches, sources.get_discovery_mask(stage.evidence))
        for stage, scores in posteriors.items()
    ]
    parameters = {**source.fit_parameters(sampler.evidence) for source in sources.sources}
    effect_model = EffectModel(_estimate_effects(sources, runs, posteriors, labels.matches), parameters)
    model = replace(model, blocking_miss_probability=estimate_blocking_miss_probability(*np.sum(counts, axis=0)))
    return replace(model, evidence_classifier=classifier, effect_model=effect_model), list(posteriors.values())


def _simulate_run(sampler: TrainingSampler) -> Iterator[EvidenceSet]:
    """A request that depends on other responses never precedes them, because it would leak what they showed."""
    sources, responses = sampler.sources, sampler.evidence.responses
    times = sampler.rng.random(len(responses))
    coverage_times = defaultdict[str, Floats](lambda: np.ones(len(sources.records)))
    for request, time in zip(responses, times, strict=True):
        np.minimum.at(coverage_times[request.type_name], list(request.record_indices), time)
    for index, request in enumerate(responses):
        cause = sampler.follow_ups.get(request)
        for type_name in [cause] if cause else sources.list_batched_ancestors(request.type_name):
            times[index] = coverage_times[type_name][list(request.record_indices)].max(initial=times[index])
    for fraction in STAGE_FRACTIONS:
        yield sources.create_evidence(compress(responses.items(), times < fraction))


def _fit_classifier(
    problem: LinkageProblem, stages: list[SimulationStage], kind: classifiers.ClassifierKind, rng: np.random.Generator
) -> classifiers.Classifier | None:
    """Fit the correction to the prior weights, and update the `evidence_log_odds` of each of `stages`."""
    attributes = tuple(stages[-1].scores.columns)
    sampled_rows, examples = [], []
    for stage in stages:
        scores, indices = stage.scores, stage.scores.evidence_indices
        # The offset includes the cardinality constraints, or the classifier would learn them and count them twice.
        correction = stage.evidence_log_odds[indices] - scores.prior_weight
        offset = stage.compute_posterior(problem).posterior_log_odds[indices] - correction
        labels = stage.labels[indices]
        sampling_rate = np.where(labels == 0, np.minimum(0.02 + 30 * to_probability(offset), 1), labels == 1)
        rows = np.flatnonzero(rng.random(len(indices)) < sampling_rate)
        sampled_rows.append(rows)
        # Stages largely repeat one another, so all together count as four observations of each pair.
        weights, values = 4 / len(stages) / sampling_rate[rows], scores.build_matrix(attributes)[rows]
        examples.append((values, labels[rows] == 1, weights, offset[rows], scores.pairs.left[indices[rows]]))
    values, is_match, weights, offset, groups = map(np.concatenate, zip(*examples, strict=True))
    if is_match.all() or not is_match.any():
        return None
    fit = classifiers.fit(kind, values, is_match, attributes=attributes, weights=weights, offset=offset, groups=groups)
    held_out_parts = np.split(fit.held_out, np.cumsum([len(rows) for rows in sampled_rows]))
    for stage, rows, held_out in zip(stages, sampled_rows, held_out_parts, strict=False):
        correction = fit.classifier.log_odds(stage.scores.build_matrix(attributes))
        correction[rows] = held_out
        stage.evidence_log_odds[stage.scores.evidence_indices] = stage.scores.prior_weight + correction
    return fit.classifier


def _estimate_effects(
    sources: SourceSet, runs: list[list[SimulationStage]], posteriors: dict[SimulationStage, PairScores], matches: Pairs
) -> Effects:
    """A transition is a pair's acquired mask in an earlier stage, shifted by `bit_count`, with that in a later one."""
    bit_count, samples = len(sources.actions), []
    discoveries: dict[int, list[bool]] = defaultdict(list)  # By transition, for each match that blocking missed.
    for early, late in dict.fromkeys(*combinations(run, 2) for run in runs):
        probability = posteriors[early].probability
        rows = np.flatnonzero((early.labels == 1) | (early.labels == 0) & (probability > 0.003))
        late_rows = late.scores.pairs.find_keys(early.scores.pairs.keys)[0][rows]
        transitions = early.scores.acquired_masks[rows] << bit_count | late.scores.acquired_masks[late_rows]
        shifts = late.evidence_log_odds[late_rows] - early.evidence_log_odds[rows]
        weights = np.sqrt(np.abs(early.labels[rows] - probability[rows]) + 0.003)  # Misclassified pairs matter most.
        samples.append((transitions, shifts, weights, early.labels[rows]))
        missed = matches[~early.scores.pairs.find_keys(matches.keys)[1]]
        indices, is_candidate = late.scores.pairs.find_keys(missed.keys)
        is_linked = is_candidate & (np.append(posteriors[late].posterior_log_odds, 0)[indices] > 0)
        early_masks, late_masks = (sources.compute_acquired_masks(stage.evidence, missed) for stage in (early, late))
        for transition, is_found in zip(
            (early_masks << bit_count | late_masks).tolist(), is_linked.tolist(), strict=True
        ):
            discoveries[transition].append(is_found)
    transitions, shifts, weights, labels = map(np.concatenate, zip(*samples, strict=True))

    def compute_quantiles(mask: Mask, min_count: int) -> Floats:
        if np.count_nonzero(mask) < min_count:
            return np.zeros(len(QUANTILES))
        return np.quantile(shifts[mask], QUANTILES, weights=weights[mask], method="inverted_cdf").round(2)

    def get_action_names(mask: int) -> frozenset[str]:
        return frozenset(name for bit, name in enumerate(sources.action_names) if mask >> bit & 1)

    effects = {}
    for transition in sorted({*np.unique(transitions).tolist(), *discoveries}):
        (early_mask, late_mask), outcomes = divmod(transition, 1 << bit_count), discoveries[transition]
        match_mask = (transitions == transition) & (labels == 1)
        if late_mask != early_mask and np.count_nonzero(match_mask) + len(outcomes) >= MIN_MATCH_COUNT:
            effects[get_action_names(early_mask), get_action_names(late_mask & ~early_mask)] = ShiftDistribution(
                compute_quantiles(match_mask, MIN_MATCH_COUNT),
                compute_quantiles((transitions == transition) & (labels == 0), 3),
                sum(outcomes) / (len(outcomes) + 3),
            )
    return effects
