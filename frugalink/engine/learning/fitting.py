"""Obtain a model and its linkage problem: from a stored model, by supervised training or by unsupervised training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from frugalink.classifiers.base import ClassifierKind
from frugalink.engine.inference.belief_propagation import Cardinality, CardinalityModel, infer_cardinality
from frugalink.engine.inference.distinct_scorer import create_distinct_scorer
from frugalink.engine.inference.exact_duplicates import ExactDuplicates
from frugalink.engine.inference.problem import LinkageProblem, estimate_blocking_miss_probability
from frugalink.engine.learning.label_completeness import describe_omitted_matches, may_omit_matches
from frugalink.engine.learning.supervised import TrainingResult, train_matcher
from frugalink.engine.matcher import ScoreCache, create_scorer
from frugalink.engine.model import Model, Task
from frugalink.errors import InputError
from frugalink.log_odds import Floats, to_probability
from frugalink.records.datasets import Datasets
from frugalink.records.fields import describe_fields, infer_schema
from frugalink.records.partitions import apply_to_sample
from frugalink.records.table import Labels
lazy from frugalink.engine.learning.unsupervised import train_unsupervised

MIN_PARTIAL_LABEL_COUNT = 300  # With fewer partial labels, unsupervised training is the more accurate.
NO_MATCH_NOTE = "No pair of records looks like a match by its fields alone."
# Without labels, blocking is assumed to have missed the matches of a few unmatched records. A single field also
# hides the matches that were renamed, and the fewer of its values are linked, the more probably they are aliases.
DEFAULT_BLOCKING_MISS_PROBABILITY = 0.03
SINGLE_FIELD_LINK_FRACTIONS, SINGLE_FIELD_MISS_PROBABILITIES = (0.0, 0.7), (0.8, 0.25)


@dataclass(frozen=True)
class TrainingConfig:
    fields: Mapping[str, str]  # The declared field kinds.
    classifier: ClassifierKind
    cardinality: Cardinality | None
    regions: Mapping[str, float] | None
    seed: int
    synonyms: Mapping[str, str] = frozendict()


@dataclass(frozen=True)
class FitResult:
    problem: LinkageProblem  # After supervised training, its log-odds are held out.
    model: Model
    notes: list[str]
    labels: Labels | None = None  # Replaces the given labels, if those proved to be incomplete.


def apply_model(
    model: Model,
    datasets: Datasets,
    cardinality: Cardinality | None,
    scheduler_address: str | None = None,
    score_cache: ScoreCache | None = None,
) -> FitResult:
    """Score `datasets` with a trained `model`. In linkage, `cardinality` overrides the model's."""
    if model.task != _get_task(datasets):
        training_input = "one dataset" if model.task == "dedupe" else "two datasets"
        raise InputError(f"The model was trained on {training_input}, so it supports only `{model.task}`.")
    cardinality_model = model.cardinality_model
    if cardinality and not datasets.is_deduplication:
        cardinality_model = replace(cardinality_model, cardinality=cardinality, merge_exact_duplicates=False)
    model = replace(model, matcher=apply_to_sample(model.matcher.bind, datasets, scheduler_address))
    create = create_distinct_scorer if model.collapses_duplicates else create_scorer
    scorer = create(model.matcher, datasets, scheduler_address, score_cache)
    problem = LinkageProblem(datasets, model.matcher.fields, scorer, *scorer.score_candidates(), cardinality_model)
    return FitResult(problem, model, describe_fields(model.matcher.fields))


def fit_supervised(datasets: Datasets, labels: Labels, config: TrainingConfig, cost_ratio: float) -> FitResult:
    """Train on `labels`. If they are partial and few, fall back to `fit_unsupervised` and say so in the notes."""
    if not labels.is_match.any():
        raise InputError("The labels contain no match, so there is nothing to learn from.")
    if not labels.is_complete and len(labels.pairs) < MIN_PARTIAL_LABEL_COUNT:
        fit = fit_unsupervised(datasets, labels, config, generalize=not labels.is_match.all())
        note = (
            f"The labels are partial and cover fewer than {MIN_PARTIAL_LABEL_COUNT} pairs ({len(labels.pairs)}), so "
            "training was unsupervised and then adjusted to them. The classifier is a logistic regression, "
            "stored as 'svm', whatever the classifier option."
        )
        return replace(fit, notes=[note, *fit.notes])
    fields = (schema := infer_schema(datasets, config.fields, config.synonyms)).fields
    training = train_matcher(
        datasets,
        labels,
        fields=fields,
        classifier=config.classifier,
        cost_ratio=cost_ratio,
        regions=config.regions,
        seed=config.seed,
    )
    cardinality_model, matches = CardinalityModel("many-to-many"), labels.matches
    if not datasets.is_deduplication:
        cardinality = config.cardinality or infer_cardinality(matches)
        cardinality_model = replace(
            CardinalityModel.fit(training.pairs, training.log_odds, training.labels, cardinality),
            merge_exact_duplicates=not config.cardinality
            and ExactDuplicates.from_datasets(datasets, fields).is_consistent_with(matches),
        )
    problem = _build_problem(training, datasets, cardinality_model)
    if labels.is_complete and may_omit_matches(problem, labels):
        positive_labels = replace(labels, is_complete=False)
        fit = fit_unsupervised(datasets, positive_labels, config, generalize=False)
        if warning := describe_omitted_matches(fit.problem, labels):
            return replace(fit, notes=[warning, *fit.notes], labels=positive_labels)
    missed_counts, unmatched_counts = problem.count_missed_matches(problem.compute_field_posterior(), matches)[:, :, 0]
    model = _build_model(training, problem, estimate_blocking_miss_probability(missed_counts, unmatched_counts))
    note = f"Blocking kept {training.candidate_match_count:,} of the {training.known_match_count:,} known matches."
    return FitResult(problem, model, [*schema.notes, note])


def fit_unsupervised(
    datasets: Datasets,
    answers: Labels | None,
    config: TrainingConfig,
    generalize: bool = True,
    scheduler_address: str | None = None,
) -> FitResult:
    """Fit a model to the pretrained prior's scores, adjusted to `answers`.

    `generalize` must be False for a list of known matches: selected by their label, they would raise every score.
    """
    infer = partial(infer_schema, declared_kinds=config.fields, synonyms=config.synonyms)
    fields = (schema := apply_to_sample(infer, datasets, scheduler_address)).fields
    training = train_unsupervised(
        datasets,
        fields=fields,
        answers=answers,
        cardinality=config.cardinality,
        regions=config.regions,
        generalize=generalize,
        scheduler_address=scheduler_address,
    )
    problem = _build_problem(training, datasets, training.cardinality_model)
    miss_probability = np.full(2, DEFAULT_BLOCKING_MISS_PROBABILITY)
    if not datasets.is_deduplication and len(fields) == 1:
        sizes = np.maximum([len(datasets.left), len(datasets.right)], 1)
        link_fraction = to_probability(training.posterior_log_odds).sum() / sizes.min()
        probability = np.interp(link_fraction, SINGLE_FIELD_LINK_FRACTIONS, SINGLE_FIELD_MISS_PROBABILITIES)
        miss_probability = np.maximum(miss_probability, probability * sizes.min() / sizes)
    notes = schema.notes + ([] if (training.posterior_log_odds > 0).any() else [NO_MATCH_NOTE])
    return FitResult(
        problem, replace(_build_model(training, problem, miss_probability), collapses_duplicates=True), notes
    )


def _get_task(datasets: Datasets) -> Task:
    return "dedupe" if datasets.is_deduplication else "link"


def _build_problem(training: TrainingResult, datasets: Datasets, cardinality_model: CardinalityModel) -> LinkageProblem:
    fields = training.matcher.fields
    return LinkageProblem(datasets, fields, training.scorer, training.pairs, training.log_odds, cardinality_model)


def _build_model(training: TrainingResult, problem: LinkageProblem, miss_probability: Floats) -> Model:
    """`miss_probability` has one value for each side, which applies to records with and without a search."""
    by_coverage = np.stack([miss_probability, miss_probability], axis=1)
    return Model(_get_task(problem.datasets), training.matcher, problem.cardinality_model, by_coverage)
