"""Fit or load a classifier of either kind."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from frugalink.classifiers.adtree.hyperparameters import Hyperparameters
from frugalink.classifiers.adtree.training import train_adtree
from frugalink.classifiers.adtree.tree import ADTree
from frugalink.classifiers.base import (
    Categories,
    Classifier,
    ClassifierFit,
    ClassifierKind,
    Matrix,
    to_columns,
    to_matrix,
)
from frugalink.classifiers.calibration import fit_platt_scaling
from frugalink.classifiers.serialization import FORMAT_VERSION, translate_parse_errors
from frugalink.classifiers.svm import SVM, train_svm
from frugalink.classifiers.training_set import TrainingSet, assign_folds
from frugalink.errors import InputError
from frugalink.log_odds import to_probability
from frugalink.parallel import map_parallel

SMALL_ROW_COUNT = 10_000  # Training time is negligible up to this size.
PILOT_HYPERPARAMETERS = Hyperparameters(rounds=60, learning_rate=0.6, threshold_stride=4)
QUICK_HYPERPARAMETERS = Hyperparameters(rounds=120)
MAX_OFFSET = 50.0  # In log-odds. Larger offsets, including infinite ones, are clipped.


def fit(
    kind: ClassifierKind,
    values: Matrix,
    is_match: ArrayLike,
    *,
    attributes: Sequence[str],
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    categories: Categories | None = None,
    cost_ratio: float = 1.0,
    seed: int = 0,
    quick: bool = False,
    randomised: bool = False,
    settings: Hyperparameters | None = None,
) -> ClassifierFit:
    """Train a classifier that predicts the calibrated log-odds of a match.

    Args:
        kind: `"adtree"` or `"svm"`.
        values: A matrix with one row for each pair and one column for each attribute. NaN marks a missing value.
        is_match: The label of each row.
        attributes: The name of each column.
        weights: The sample weight of each row. The default is 1.
        offset: Known log-odds of each row. The classifier learns the log-odds to add to them.
        groups: The group of each row. The rows of a group are held out together.
        folds: The fold of each row. It takes precedence over `groups`.
        categories: Maps the index of each categorical attribute to the names of its codes 0, 1, ...
        cost_ratio: The cost of a false positive divided by that of a false negative. It reweights the training
            loss; the log-odds stay calibrated.
        seed: The seed for sampling, fold assignment and split selection.
        quick: Skip cross-validation. It is also skipped if a training fold would contain only one class.
        randomised: Choose each split at random among the three best attributes, for query by committee.
        settings: The hyperparameters of the tree. `max_rows` also applies to the SVM.

    Returns:
        The classifier and its held-out log-odds. Without cross-validation, `held_out` holds in-sample log-odds.

    Raises:
        InputError: `kind` is unknown, `cost_ratio` is not positive, or an array has an invalid shape or value.
    """
    if kind not in get_args(ClassifierKind):
        raise InputError(f"The classifier kind must be adtree or svm, got {kind!r}.")
    if not 0 < cost_ratio < np.inf:
        raise InputError(f"cost_ratio must be positive and finite, got {cost_ratio}.")
    full_set = _build_training_set(values, is_match, attributes, weights, offset, categories or {})
    rng = np.random.default_rng(seed)
    max_rows = (settings or Hyperparameters()).max_rows
    sampled_rows, sample = _subsample_rows(full_set, max_rows, rng)
    fold_count = _choose_fold_count(min(int(np.count_nonzero(full_set.weights)), max_rows or len(full_set)))
    fold_indices = None if quick else _resolve_folds(full_set, groups, folds, fold_count, sampled_rows, rng)
    sample_folds = None if fold_indices is None else fold_indices[sampled_rows]

    model: ADTree | SVM
    fold_models: Sequence[Classifier]
    settings = settings or (QUICK_HYPERPARAMETERS if fold_indices is None else Hyperparameters())
    if kind == "svm":
        model, fold_models = train_svm(sample.apply_cost_ratio(cost_ratio), sample_folds)
    else:
        if randomised:
            settings = replace(settings, among_best=3)
        model, fold_models = train_adtree(sample, sample_folds, settings, cost_ratio, rng)

    scores = model.log_odds(full_set.values) if fold_indices is None else np.empty(len(full_set))

    def score_fold(fold: int) -> None:
        rows = np.flatnonzero(fold_indices == fold)
        scores[rows] = fold_models[fold].log_odds(full_set.columns.take(rows, axis=1).T)

    map_parallel(score_fold, range(len(fold_models)))
    if fold_indices is None and kind == "adtree" and (cost_ratio == 1 or not settings.boosting.startswith("adac")):
        # In-sample calibration would make a tree overconfident, and cost weighting shifts it by a known amount.
        slope, intercept = 1.0, float(np.log(cost_ratio))
    else:
        slope, intercept = fit_platt_scaling(scores[sampled_rows], sample)
    return ClassifierFit(model.rescaled(slope, intercept), slope * scores + intercept)


def from_json(model: Any) -> Classifier:
    """Deserialize a classifier.

    Args:
        model: The JSON object that a classifier's `to_json` returned.

    Returns:
        The classifier.

    Raises:
        InputError: `model` is corrupt or has an unsupported format version.
    """
    if not isinstance(model, dict) or model.get("kind") not in get_args(ClassifierKind):
        raise InputError('The model contains no classifier: expected an object whose "kind" is adtree or svm.')
    if model.get("version") != FORMAT_VERSION:
        raise InputError(
            f"Unsupported classifier format version {model.get('version')!r}; expected version {FORMAT_VERSION}. "
            "Upgrade frugalink, or train again."
        )
    with translate_parse_errors():
        return (ADTree if model["kind"] == "adtree" else SVM).from_json(model)


def _build_training_set(
    values: Matrix,
    is_match: ArrayLike,
    attributes: Sequence[str],
    weights: ArrayLike | None,
    offset: ArrayLike | None,
    categories: Categories,
) -> TrainingSet:
    """Validate the arguments of `fit` and apply their defaults."""
    values = to_columns(to_matrix(values, attributes)).T
    row_count = len(values)
    is_match = _to_vector(is_match, "is_match", row_count).astype(np.bool_)
    weights = np.ones(row_count) if weights is None else _to_vector(weights, "weights", row_count).astype(float)
    offset = np.zeros(row_count) if offset is None else _to_vector(offset, "offset", row_count).astype(float)
    categories = {int(index): tuple(names) for index, names in sorted(categories.items())}
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"weights must be finite and non-negative, got {weights[~is_valid][0]}.")
    if not weights.any():
        raise InputError(f"At least one weight must be above zero, got none among {row_count} rows.")
    if np.isnan(offset).any():
        raise InputError("offset must not contain NaN.")
    for index, names in categories.items():
        if not (np.isin(values[:, index], np.arange(len(names))) | np.isnan(values[:, index])).all():
            raise InputError(f"Attribute {attributes[index]!r} has a category code outside range({len(names)}).")
    return TrainingSet(tuple(attributes), categories, values, is_match, weights, offset.clip(-MAX_OFFSET, MAX_OFFSET))


def _to_vector(value: ArrayLike, parameter_name: str, row_count: int) -> NDArray[Any]:
    array = np.asarray(value)
    if array.shape != (row_count,):
        raise InputError(f"{parameter_name} must have shape ({row_count},), got {array.shape}.")
    return array


def _subsample_rows(
    training_set: TrainingSet, max_rows: int | None, rng: np.random.Generator
) -> tuple[NDArray[np.intp], TrainingSet]:
    """Select the rows of positive weight. Above `max_rows`, sample them by the error of a small pilot tree."""
    rows = np.flatnonzero(training_set.weights)
    if max_rows is None or len(rows) <= max_rows:
        return rows, training_set.select_rows(rows)
    class_weights = np.bincount(training_set.is_match, training_set.weights, minlength=2).clip(1e-300)
    balanced_weights = training_set.weights / class_weights[training_set.is_match.astype(np.intp)]
    _, pilot_sample = training_set.sample_rows(balanced_weights, SMALL_ROW_COUNT, rng)
    pilot, _ = train_adtree(pilot_sample, None, PILOT_HYPERPARAMETERS, 1.0, rng)
    errors = np.abs(training_set.is_match - to_probability(training_set.offset + pilot.log_odds(training_set.values)))
    # The square root and the floor keep a positive sampling rate where the pilot is overconfident.
    return training_set.sample_rows(training_set.weights * np.sqrt(errors + 1e-5), max_rows, rng)


def _choose_fold_count(row_count: int) -> int:
    """More folds give a better averaged tree. That matters most on small data, where folds are also cheapest."""
    return 10 if row_count < SMALL_ROW_COUNT else 6 if row_count < 2 * SMALL_ROW_COUNT else 4


def _resolve_folds(
    training_set: TrainingSet,
    groups: ArrayLike | None,
    folds: ArrayLike | None,
    fold_count: int,
    sampled_rows: NDArray[np.intp],
    rng: np.random.Generator,
) -> NDArray[np.intp] | None:
    """Return each row's fold index, or None if holding a fold out of `sampled_rows` would leave only one class."""
    if folds is None:
        groups = None if groups is None else _to_vector(groups, "groups", len(training_set))
        fold_indices = assign_folds(training_set.is_match, groups, fold_count, rng)
    else:
        fold_indices = np.unique(_to_vector(folds, "folds", len(training_set)), return_inverse=True)[1]
    cells = 2 * fold_indices[sampled_rows] + training_set.is_match[sampled_rows]
    counts = np.bincount(cells, minlength=2 * (fold_indices.max() + 1)).reshape(-1, 2)  # By fold and class.
    return fold_indices if counts.any(axis=1).all() and (counts < counts.sum(axis=0)).all() else None
