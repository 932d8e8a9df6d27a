"""Select the pairs for clerical review, and serialize their explanations."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from frugalink.api.answer_log import to_answered_pairs, to_labels
from frugalink.api.explanation import Explanation, explain_pair
from frugalink.api.highlighting import highlight_names
from frugalink.api.results import Result
from frugalink.daemon.schemas import Job, JsonObject
from frugalink.daemon.worker.job_files import JobFiles
from frugalink.engine.learning import ActiveLearner
from frugalink.records.datasets import SIDES
from frugalink.records.fields import Field

MAX_SNIPPET_LENGTH = 500


class ReviewQueue:
    def __init__(self, files: JobFiles) -> None:
        self._files, self._lock = files, asyncio.Lock()
        self._learners: dict[Any, ActiveLearner] = {}  # Only the latest, by its inputs.

    async def get_pairs(self, job: Job, result: Result, strategy: str, pair_count: int) -> list[Explanation]:
        """The "doubt" strategy selects the pairs nearest to `result`'s threshold. The others use active learning."""
        async with self._lock:
            return await asyncio.to_thread(self._select_pairs, job, result, strategy, pair_count)

    def _select_pairs(self, job: Job, result: Result, strategy: Any, pair_count: int) -> list[Explanation]:
        datasets, fields = result.state.datasets, result.state.problem.fields
        answers = self._files.answer_log.current_answers
        answered_pairs = to_answered_pairs(answers, datasets)
        if strategy == "doubt":
            return result.doubtful(pair_count, answered_pairs)
        if (key := (*map(len, datasets.tables), *fields, job.cardinality, job.seed)) not in self._learners:
            learner = ActiveLearner(*datasets.tables, fields=fields, cardinality=job.cardinality, seed=job.seed)
            self._learners = {key: learner}
        self._learners[key].strategy = strategy
        pairs, _ = self._learners[key].propose(to_labels(answers, datasets), pair_count, answered_pairs)
        return [explain_pair(result.state, pairs[index : index + 1]) for index in range(len(pairs))]


def serialize_explanation(
    explanation: Explanation, fields: Sequence[Field], rename_providers: Callable[[str], str]
) -> JsonObject:
    """Add the `compared_columns` of each side, and to each snippet its `parts`, flagged if they are in a name."""
    serialized, names = explanation.to_json(), (explanation.left.name, explanation.right.name)
    for snippet in serialized["snippets"]:
        snippet["title"], snippet["snippet"] = rename_providers(snippet["title"]), rename_providers(snippet["snippet"])
        snippet["parts"] = highlight_names(snippet["snippet"][:MAX_SNIPPET_LENGTH], *names)
    compared_columns = {side: [*field.get_columns(side) for field in fields] for side in SIDES}
    return serialized | {"compared_columns": compared_columns}
