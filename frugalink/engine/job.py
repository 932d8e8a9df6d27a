"""The stages of a job. The Python API, the command, the daemon and reconciliation all call these."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from frugalink.engine.config import JobConfig, JobContext
from frugalink.engine.costs import ErrorCosts
from frugalink.engine.decision.resolver import Resolver, create_resolver
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.inference.rules import build_constraints
from frugalink.engine.learning.fitting import FitResult, TrainingConfig, apply_model, fit_supervised, fit_unsupervised
from frugalink.engine.matcher import ScoreCache
from frugalink.engine.model import Model
from frugalink.engine.summary import Progress, Spending
from frugalink.records.concatenation import CombinedTable
from frugalink.records.datasets import Datasets
from frugalink.records.table import Labels, Pairs
lazy from frugalink.engine import session
lazy from frugalink.engine.decision.threshold_selection import ThresholdSelection, select_threshold
lazy from frugalink.engine.evidence.snapshot import EvidenceSnapshot
lazy from frugalink.engine.inference.blame import Blame, compute_blame
lazy from frugalink.engine.job_id import get_linkage_identity, get_training_identity


@dataclass(frozen=True, eq=False)
class JobState:
    """The immutable output of a stage. It holds no scheduler and no store, so a caller may cache it."""

    problem: LinkageProblem
    model: Model
    costs: ErrorCosts
    scores: PairScores
    notes: list[str]
    evidence: EvidenceSnapshot | None = None
    previous_clusters: Mapping[str, str] = frozendict()  # The cluster id of each record id in a previous run.

    @property
    def datasets(self) -> Datasets:
        return self.problem.datasets

    @property
    def spending(self) -> Spending | None:
        return self.evidence.spending if self.evidence else None

    @cached_property
    def resolver(self) -> Resolver:
        return create_resolver(self.problem, self.scores, self.costs.threshold_log_odds, self.previous_clusters)

    def apply_answers(self, answers: Labels | None) -> JobState:
        """Return the state with `answers` as its constraints. Nothing is compared, fitted or acquired again."""
        problem = self.problem.with_answers(answers)
        if self.evidence is None:
            return replace(self, problem=problem, scores=problem.compute_field_posterior())
        return self.with_evidence(self.evidence.update_posterior(problem))

    def with_evidence(self, evidence: EvidenceSnapshot) -> JobState:
        return replace(self, problem=evidence.state.problem, scores=evidence.scores, evidence=evidence)

    def compute_blame(self, pairs: Pairs) -> Blame:
        evidence_blame = self.evidence.compute_blame(pairs) if self.evidence else None
        return compute_blame(self.problem, self.scores, pairs, evidence_blame)

    def compute_expected_errors(self) -> float:
        if not all(map(len, self.datasets.tables)):
            return 0.0
        if self.evidence:
            return self.resolver.compute_expected_errors(self.evidence.missed_match_probability)
        missed = self.problem.compute_missed_match_probability(self.scores, self.model.blocking_miss_probability)
        return self.resolver.compute_expected_errors(missed)


@dataclass(frozen=True)
class LinkageJob:
    """Start with `score_fields`, then pass its state to an evidence stage. `train_model` stands alone.

    An evidence stage returns its input if the job has no evidence source or a dataset is empty.
    """

    config: JobConfig
    context: JobContext = field(default_factory=JobContext)

    def score_fields(
        self, datasets: Datasets, answers: Labels | None = None, score_cache: ScoreCache | None = None
    ) -> JobState:
        """Block, compare and score the records. `answers` are constraints and, without a model, training labels."""
        config = self.config
        if config.model is not None:
            model = config.model if isinstance(config.model, Model) else Model.load(config.model)
            fit = apply_model(model, datasets, config.cardinality, config.scheduler, score_cache)
        else:
            fit = fit_unsupervised(
                datasets, answers, self._get_training_config(datasets), scheduler_address=config.scheduler
            )
        rules = build_constraints(datasets, fit.problem.fields, config.rules)
        problem = replace(fit.problem, answers=answers, rules=rules)
        costs = config.get_error_costs(fit.model.threshold_log_odds)
        return JobState(problem, fit.model, costs, problem.compute_field_posterior(), self._list_notes(fit, problem))

    async def load_cached_evidence(self, state: JobState) -> JobState:
        """Add the responses that the store holds. Sends and writes nothing."""
        return await self._run_session(session.load_cached_evidence, state) if self._uses_evidence(state) else state

    async def forecast_spend(self, state: JobState) -> JobState:
        """Add the responses that the store holds, and a forecast of what `acquire_evidence` would spend."""
        return await self._run_session(session.forecast_spend, state) if self._uses_evidence(state) else state

    async def acquire_evidence(self, state: JobState, on_wait: Callable[[JobState], None] | None = None) -> JobState:
        """Acquire evidence while it is worth its price. `on_wait` gets the state before each wait for a quota."""
        if not self._uses_evidence(state):
            return state
        handle_wait = (lambda evidence: on_wait(state.with_evidence(evidence))) if on_wait else None
        return await self._run_session(session.acquire_evidence, state, handle_wait)

    async def train_model(
        self, datasets: Datasets, labels: Labels, precision: float | None = None
    ) -> tuple[FitResult, Spending | None]:
        """Fit the field model to `labels`, then the evidence model, then the threshold for `precision`."""
        config, costs = self.config, self.config.get_error_costs()
        config.emit_progress(Progress("learning from the fields"))
        fit = await asyncio.to_thread(
            fit_supervised, datasets, labels, self._get_training_config(datasets), costs.fp_cost / costs.fn_cost
        )
        problem, model, notes, labels = fit.problem, fit.model, fit.notes, fit.labels or labels
        if labels.is_complete:
            notes.append("All other pairs were taken as non-matches. If they are unknown, add a column `label`.")
        notes += config.list_notes()
        held_out_scores, spending = None, None
        if config.has_sources:
            model, held_out_scores, spending = await session.train_evidence_model(
                problem, model, labels, config, self.context, get_training_identity(datasets, labels, model)
            )
            if model.evidence_classifier is None and not config.dry_run:
                notes.append("Too little evidence was acquired to train on, so the model uses its default weights.")
        if precision is not None:
            selection, note = await asyncio.to_thread(_select_threshold, precision, problem, labels, held_out_scores)
            model = replace(model, threshold_log_odds=selection.threshold_log_odds)
            notes.append(note)
        return FitResult(problem, model, notes), spending

    def _uses_evidence(self, state: JobState) -> bool:
        return self.config.has_sources and all(map(len, state.datasets.tables))

    async def _run_session(
        self, stage: Callable[..., Awaitable[EvidenceSnapshot]], state: JobState, *arguments: object
    ) -> JobState:
        identity = get_linkage_identity(state.model, state.costs, self.config)
        inputs = state.problem, state.model, state.costs, self.config, self.context, identity
        return state.with_evidence(await stage(*inputs, *arguments))

    def _get_training_config(self, datasets: Datasets) -> TrainingConfig:
        config, fields = self.config, dict(self.config.fields)
        if isinstance(datasets.left, CombinedTable):  # Its declared column pairs are already one column.
            column_names = {key: next(iter({*key.split("=")} & {*datasets.left.column_names}), key) for key in fields}
            fields = {column_names[key]: kind for key, kind in fields.items()}
        return TrainingConfig(
            fields, config.classifier, config.cardinality, config.regions, config.seed, config.synonyms
        )

    def _list_notes(self, fit: FitResult, problem: LinkageProblem) -> list[str]:
        config, notes = self.config, list(fit.notes)
        if not len(problem.candidates):
            notes = [f"There are no candidate pairs. {problem.scorer.diagnose_empty_candidates()}"]
        if config.model is not None and (config.fields != config.project.fields or config.regions is not None):
            notes.append("A model keeps the fields and regions that it was trained with: those given are not used.")
        if duplicates := problem.exact_duplicates:
            notes.append(f"Rows that repeat an earlier one, and share its links: {len(duplicates):,}.")
        reader_notes = [
            note if isinstance(table, CombinedTable) else f"{table.source}: {note}"
            for table in problem.datasets.tables
            for note in table.notes
        ]
        return [*reader_notes, *notes, *config.list_notes()]


def _select_threshold(
    precision: float, problem: LinkageProblem, labels: Labels, held_out_scores: list[PairScores] | None
) -> tuple[ThresholdSelection, str]:
    """A run may end with no evidence or with all of it, so return the stricter of the two thresholds, and a note."""

    def select_for(scores: PairScores) -> ThresholdSelection:
        def resolve_links(threshold_log_odds: float) -> Pairs:
            return create_resolver(problem, scores, threshold_log_odds).linked_pairs

        return select_threshold(precision, scores.pairs, scores.posterior_log_odds, labels, resolve_links)

    if not held_out_scores:
        selection = select_for(problem.compute_field_posterior())
        return selection, str(selection)
    selections = first, last = select_for(held_out_scores[0]), select_for(held_out_scores[-1])
    strictest = max(selections, key=lambda selection: (selection.is_guaranteed, selection.threshold_log_odds))
    return strictest, f"With no evidence: {first}\nWith all the evidence: {last}"
