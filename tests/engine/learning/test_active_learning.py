import numpy as np
import pytest

from frugalink.engine.learning import ActiveLearner
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.fields import infer_fields
from frugalink.records.reader import read_table
from frugalink.records.table import Labels, Pairs
from tests.engine.learning.synthetic_data import compute_f1, generate_people, predict_matches, run_training

STRATEGIES = ["margin", "committee", "random"]


def make_answers(keys, oracle=lambda pairs: np.zeros(len(pairs), bool)):
    pairs = Pairs.from_keys(np.array(keys, np.int64))
    return Labels(pairs, oracle(pairs), is_complete=False)


@pytest.fixture(scope="module")
def households():
    """In this dataset a household is one entity, although its records differ in first name."""
    rng = np.random.default_rng(0)
    rows = generate_people(np.arange(150).repeat(2))[0].columns.drop("member").to_dicts()
    for row in rows[:200:2]:
        row["first_name"] = "".join(rng.choice(list("abcdefghiklmnoprstu"), 6))
    return read_table(rows), np.arange(300) // 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_answers_correct_prior(households, strategy):
    table, entity_ids = households
    learner, keys = ActiveLearner(table, None, fields=infer_fields(Datasets((table,))), strategy=strategy), []
    assert compute_f1(predict_matches(learner.training(make_answers([]))), entity_ids) < 0.7
    for _ in range(10):
        answers = make_answers(keys, lambda pairs: entity_ids[pairs.left] == entity_ids[pairs.right])
        keys.extend(learner.propose(answers, 5)[0].keys)
    assert len(set(keys)) == 50
    training = run_training(table, answers=answers)
    assert compute_f1(predict_matches(training), entity_ids) > (0.8 if strategy == "random" else 0.85)
    assert np.array_equal(training.log_odds, learner.training(answers).log_odds)


@pytest.mark.parametrize("answers", [None, make_answers([])])
def test_margin_strategy_proposes_uncertain_unskipped_pairs(households, answers):
    table, _ = households
    learner = ActiveLearner(table, None, fields=infer_fields(Datasets((table,))))
    pairs, probabilities = learner.propose(answers, 5)
    assert not np.isin(learner.propose(answers, 5, skip=pairs)[0].keys, pairs.keys).any()
    learner.strategy = "random"
    all_probabilities = learner.propose(answers, 10_000)[1]
    assert abs(probabilities - 0.5).max() < np.quantile(abs(all_probabilities - 0.5), 0.1)


def test_exact_duplicates_are_never_proposed():
    table = read_table(["Akzo Nobel", "AKZO NOBEL", "Akzo Nobel", "Akzo Nobel Coatings", "Solvay"])
    pairs, _ = ActiveLearner(table, None, fields=infer_fields(Datasets((table,)))).propose(None, 10)
    assert (pairs.left.tolist(), pairs.right.tolist()) == ([0], [3])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_pair_is_proposed_once_and_answers_override_pseudo_labels(strategy):
    left, right = read_table(["Acme Ltd", "Acme Foods", "Zenith"]), read_table(["Acme Limited", "Zenith Co"])
    learner = ActiveLearner(left, right, fields=infer_fields(Datasets((left, right))), strategy=strategy)
    keys = []
    while len(pairs := learner.propose(make_answers(keys))[0]):
        keys.extend(pairs.keys)
    training = learner.training(make_answers(keys))
    assert sorted(keys) == training.pairs.keys.tolist() != []
    assert not training.labels.any()


def test_learner_rejects_unknown_strategy():
    with pytest.raises(InputError, match="got strategy='best'"):
        ActiveLearner(read_table(["a"]), None, fields=(), strategy="best")
