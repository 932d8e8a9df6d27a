"""`train`: fit a model to known matches, and to evidence acquired under a separate budget."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from frugalink.api.inputs import read_datasets
from frugalink.api.results import summarize_problem
from frugalink.connectors.base import Connector
from frugalink.engine.config import DataSource, FilePath, JobConfig
from frugalink.engine.decision.threshold_selection import check_precision
from frugalink.engine.job import LinkageJob
from frugalink.engine.model import Model
from frugalink.engine.summary import Summary
from frugalink.records.labels import read_labels


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """The result of `train`: the `model`, and the `summary` of the training run."""

    model: Model
    summary: Summary

    def __repr__(self) -> str:
        return str(self.summary)


async def train_async(
    left: DataSource,
    right: DataSource = None,
    *,
    matches: DataSource,
    model: FilePath | None = None,
    precision: float | None = None,
    search: str | Connector | Sequence[str | Connector] | None = None,
    budget: float | None = None,
    **options: Any,
) -> TrainingResult:
    """Train a model that links two datasets, or that deduplicates one.

    Args:
        left: A file path, a pandas or polars frame, or a list of strings or dicts.
        right: The other dataset, or None to train for deduplication.
        matches: The ground truth (left_id, right_id). Without a `label` column, every other pair is a non-match.
        model: The file to save the model to.
        precision: Select the threshold that guarantees this precision on held-out labels.
        search: The providers whose evidence the model learns to weight.
        budget: The maximum cost of training evidence. Required for a remote provider.
        **options: Any other attribute of `JobConfig`.

    Returns:
        The model, and the summary of the run.

    Raises:
        InputError: If a file or an option is invalid, or `matches` holds no match.
        ProviderError: If a provider is unusable, for example because it rejected the API key.
        StoreError: If the store cannot be read or written.
    """
    config = JobConfig.from_options(search=search, budget=budget, **options)
    if precision is not None:
        check_precision(precision)
    config.check_outputs([(model, "model")], [left, right, matches])
    datasets = await asyncio.to_thread(read_datasets, left, right, config)
    labels = await asyncio.to_thread(read_labels, matches, datasets)
    fit, spending = await LinkageJob(config).train_model(datasets, labels, precision)
    if model is not None and not config.dry_run:
        fit.model.save(model)
    return TrainingResult(fit.model, replace(summarize_problem(fit.problem), spending=spending, notes=fit.notes))
