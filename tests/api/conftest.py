from functools import cache

import pytest

import frugalink
from frugalink.connectors.mock import Mock
from tests.abbreviation_dataset import ALIASES, TEST_ALIASES, TRAINING_ALIASES, make_datasets


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Return a function from classifier kind to a model trained with simulated searches."""

    @cache
    def train_model(classifier="adtree"):
        options = {"search": Mock(ALIASES), "budget": 600, "store": tmp_path_factory.mktemp("training")}
        return frugalink.train(
            *make_datasets(TRAINING_ALIASES), matches=TRAINING_ALIASES, classifier=classifier, **options
        ).model

    return train_model


@pytest.fixture
def search():
    return Mock(ALIASES)


@pytest.fixture
def link(trained, search, tmp_path):
    def run_link(aliases=TEST_ALIASES, **options):
        defaults = {"model": trained(), "search": search, "store": tmp_path / "store"}
        return frugalink.link(*make_datasets(aliases), **defaults | options)

    return run_link
