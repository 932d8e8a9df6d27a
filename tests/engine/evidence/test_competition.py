"""Several sources in one job, and sources that the model was not trained with."""

import random

import pytest

import frugalink
from frugalink.connectors.mock import Mock
from tests.abbreviation_dataset import ALIASES, TEST_ALIASES, TRAINING_ALIASES, compute_f1, make_datasets

EXPANSIONS = dict(ALIASES)


@pytest.fixture(scope="module")
def baseline_f1():
    return compute_f1(frugalink.link(*make_datasets(TEST_ALIASES)))


@pytest.fixture
def link(tmp_path_factory):
    return lambda **options: frugalink.link(
        *make_datasets(TEST_ALIASES), store=tmp_path_factory.mktemp("store"), **options
    )


def make_resource(get_value, per="pair", **options):
    return frugalink.resource(price=1, per=per, attributes=["value"], **options)(get_value)


def get_distance(left, right):
    """A small value is a match, so the direction must be learned."""
    return {"value": (EXPANSIONS[left["id"]] != right["id"]) + random.Random(left["id"] + right["id"]).random() / 2}


def get_noise(left, right):
    return {"value": random.Random(left["id"] + right["id"]).random()}


def test_empty_search_provider_is_dropped_for_a_good_one(link):
    empty = Mock()
    f1 = compute_f1(link(search=[empty, Mock(ALIASES)], budget=216))
    assert f1 >= compute_f1(link(search=Mock(ALIASES), budget=200)) - 0.01
    assert 0 < empty.query_counts.total() <= 16


def test_empty_search_provider_alone_is_dropped_and_does_no_harm(link, baseline_f1):
    result = link(search=Mock(), budget=500)
    assert result.summary.spending.requests <= 24
    assert compute_f1(result) >= baseline_f1 - 0.005


def test_second_search_provider_is_asked_for_names_that_the_first_lacks(link):
    halves = [Mock(TEST_ALIASES[start::2]) for start in (0, 1)]
    assert compute_f1(link(search=halves, budget=400)) > compute_f1(link(search=halves[0], budget=400)) + 0.03


def test_sync_resource_works_without_labels(link, baseline_f1):
    assert compute_f1(link(resources=[make_resource(get_distance)], budget=150)) > baseline_f1 + 0.03


def test_record_resource_works_without_labels(link, baseline_f1):
    def compare_topics(left, right):
        return {"value": left == right}

    resource = make_resource(
        lambda record: EXPANSIONS.get(record["id"], record["id"]), "record", compare=compare_topics
    )
    assert compute_f1(link(resources=[resource], budget=200)) > baseline_f1 + 0.03


def test_noise_resource_is_dropped_and_does_no_harm(link, baseline_f1):
    result = link(resources=[make_resource(get_noise)], budget=500)
    assert result.summary.spending.requests <= 60
    assert compute_f1(result) >= baseline_f1 - 0.005


def test_job_takes_more_actions_than_a_round_tabulates(link, baseline_f1):
    def make_constant(index):
        def get_constant(left, right):
            return {"value": 1}

        get_constant.__name__ += str(index)
        return frugalink.resource(price=20, per="pair", attributes=["value"])(get_constant)

    result = link(search=Mock(ALIASES), resources=list(map(make_constant, range(9))), budget=60)
    assert compute_f1(result) > baseline_f1 + 0.05


def test_model_uses_prior_of_source_that_it_was_not_trained_with(link, tmp_path):
    options = {"matches": TRAINING_ALIASES, "store": tmp_path, "budget": 100}
    model = frugalink.train(*make_datasets(TRAINING_ALIASES), resources=[make_resource(get_distance)], **options).model
    assert compute_f1(link(model=model, search=Mock(ALIASES), budget=60)) > compute_f1(link(model=model)) + 0.03


def test_svm_benefit_needs_an_svm_and_then_improves_f1(link, tmp_path):
    options = {"search": Mock(ALIASES), "budget": 200}
    with pytest.raises(frugalink.InputError, match="--classifier svm"):
        link(benefit="svm", **options)
    training = {"matches": TRAINING_ALIASES, "classifier": "svm", "store": tmp_path}
    model = frugalink.train(*make_datasets(TRAINING_ALIASES), **training, **options).model
    assert compute_f1(link(model=model, benefit="svm", **options)) > compute_f1(link(model=model)) + 0.02
