"""Active learning: select the most informative pairs for review, and store the answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from frugalink.api.answer_log import Answer, AnswerLog, ReviewLabel, to_answered_pairs, to_labels
from frugalink.api.explanation import Record, find_pair
from frugalink.api.inputs import read_datasets
from frugalink.engine.config import DataSource, FilePath, JobConfig
from frugalink.engine.learning import ActiveLearner, Strategy
from frugalink.engine.project import ProjectConfig
from frugalink.records.fields import get_record_names, infer_fields


@dataclass(frozen=True)
class Question:
    """A pair to review: its `left` and `right` records, and its match `probability`."""

    left: Record
    right: Record
    probability: float


class Labeller:
    """Selects pairs for review and stores their labels.

    Args:
        left: A file path, a pandas or polars frame, or a list of strings or dicts.
        right: The other dataset, or None for deduplication.
        answers: The answers file. It is created if it does not exist.
        strategy: "margin", "committee" or "random".
        fields: The kind of each column. Default: inferred.
        seed: The seed of all random number generators.
        project: The project file. Default: ./frugalink.toml, if it exists.
        **options: `id`, `sheet`, `header_row` and `synonyms`, as in `JobConfig`.

    Raises:
        InputError: If a dataset is invalid, or `answers` names ids that the datasets lack.
    """

    def __init__(
        self,
        left: DataSource,
        right: DataSource = None,
        *,
        answers: FilePath,
        strategy: Strategy = "margin",
        fields: Mapping[str, str] | None = None,
        seed: int = 0,
        project: FilePath | ProjectConfig | None = None,
        **options: Any,
    ) -> None:
        config = JobConfig.from_options(fields=fields, seed=seed, project=project, **options)
        config.check_outputs([(answers, "table")], [left, right])
        self.datasets = datasets = read_datasets(left, right, config)
        self.fields = infer_fields(datasets, config.fields)
        self.answers = AnswerLog(answers, is_deduplication=datasets.is_deduplication, datasets=datasets)
        to_labels(self.answers.current_answers, datasets)  # Rejects answers about other datasets.
        self._names = get_record_names(datasets, self.fields)
        self._learner = ActiveLearner(*datasets.tables, fields=self.fields, strategy=strategy, seed=seed)

    def questions(self, count: int = 1) -> list[Question]:
        """Return the `count` most informative pairs without an answer, given all answers so far."""
        answers, datasets = self.answers.current_answers, self.datasets
        pairs, probabilities = self._learner.propose(
            to_labels(answers, datasets), count, to_answered_pairs(answers, datasets)
        )
        left_records, right_records = (
            [Record.from_index(datasets, self._names, index) for index in side.tolist()]
            for side in (pairs.left, pairs.right)
        )
        return list(map(Question, left_records, right_records, probabilities.tolist(), strict=True))

    def answer(self, left_id: str, right_id: str, label: ReviewLabel) -> None:
        """Save an answer, which supersedes any earlier answer for the pair.

        Args:
            left_id: The id of the left record.
            right_id: The id of the right record.
            label: "match", "no match" or "unsure".

        Raises:
            InputError: If an id or `label` is invalid, or the answer contradicts a chain of earlier matches.
        """
        find_pair(self.datasets, str(left_id), str(right_id))  # Rejects unknown ids.
        self.answers.add_answer(str(left_id), str(right_id), label)

    def undo(self) -> Answer | None:
        """Remove the last answer and return it, or return None if there is none."""
        return self.answers.undo_answer()
