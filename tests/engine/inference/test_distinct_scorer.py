import numpy as np
import pytest

from frugalink.engine.learning.fitting import apply_model
from frugalink.engine.model import Model
from frugalink.records.datasets import Datasets
from frugalink.records.reader import read_table
from tests.engine.learning import hard_cases


@pytest.fixture(scope="module", params=[hard_cases.make_repeated_row, hard_cases.make_alias_rows])
def job(request):
    tables, _ = hard_cases.build_tables(request.param)
    tables = [table + [row | {"id": f"copy {row['id']}"} for row in table[:10]] for table in tables]
    return tables, hard_cases.run_job(tables).state


def test_stored_model_reproduces_scores(job):
    _, state = job
    problem = apply_model(Model.from_json(state.model.to_json()), state.datasets, None).problem
    assert np.array_equal(problem.candidates.keys, state.scores.pairs.keys)
    assert problem.compute_field_posterior().probability == pytest.approx(state.scores.probability)


def test_contributions_add_up_to_field_log_odds(job):
    problem = job[1].problem
    _, constant, contributions, _ = problem.scorer.compute_blame(problem.candidates)
    assert constant + contributions.sum(axis=1) == pytest.approx(problem.field_log_odds, abs=1e-4)


def test_score_cache_gives_same_matches_after_rows_are_appended(job):
    tables, state = job
    first_rows = Datasets(tuple(read_table(table[:-30]) for table in tables))
    cache = apply_model(state.model, first_rows, None).problem.scorer.export_score_cache()
    scores = apply_model(state.model, state.datasets, None, score_cache=cache).problem.compute_field_posterior()
    expected = state.scores
    assert np.array_equal(scores.pairs[scores.probability > 0.5].keys, expected.pairs[expected.probability > 0.5].keys)
