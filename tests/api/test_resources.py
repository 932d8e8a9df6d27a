"""User-defined resources and pages, planned together with searches."""

import random
from collections import Counter

import pytest

import frugalink
from frugalink.connectors import Capabilities, Hit, SearchResult
from frugalink.connectors.mock import Mock
from frugalink.connectors.page_fetcher import PageFetcher
from frugalink.engine.sources.webpage import WebpageSource
from tests.abbreviation_dataset import ALIASES, TEST_ALIASES, TRAINING_ALIASES, compute_f1, make_datasets
from tests.servers.loopback import LoopbackServer, StubResponse

EXPANSIONS = dict(ALIASES)


@pytest.fixture
def call_counts():
    return Counter()


@pytest.fixture
def train_and_link(tmp_path):
    def run_jobs(budget=2000, call_counts=None, **options):
        options |= {"store": tmp_path, "budget": budget}
        model = frugalink.train(*make_datasets(TRAINING_ALIASES), matches=TRAINING_ALIASES, **options).model
        if call_counts:
            call_counts.clear()
        baseline = frugalink.link(*make_datasets(TEST_ALIASES), model=model)
        return baseline, frugalink.link(*make_datasets(TEST_ALIASES), model=model, **options)

    return run_jobs


def make_judge(call_counts, **options):
    @frugalink.resource(price=3, per="pair", attributes=["same"], **options)
    async def judge_pair(left, right, **parents):
        call_counts[left["name"], right["name"], *parents] += 1
        return {"same": float(EXPANSIONS[left["name"]] == right["name"])}

    return judge_pair


def test_pair_resource_is_requested_only_for_uncertain_pairs(train_and_link, call_counts):
    baseline, result = train_and_link(resources=[make_judge(call_counts)], call_counts=call_counts)
    assert compute_f1(result) > compute_f1(baseline) + 0.02
    assert result.summary.spending.spent == 3 * call_counts.total()
    assert call_counts.total() < 0.1 * len(result.scores)
    assert max(call_counts.values()) == 1
    shares = result.explain(*next(pair for pair in call_counts if pair in TEST_ALIASES)).shares
    assert next(share.log_odds for share in shares if share.reason == "evidence: judge_pair: same") > 1


def test_resource_with_search_parent_gets_snippets_and_fewer_requests(train_and_link, call_counts):
    judge = make_judge(call_counts, parents=["search"])
    _, result = train_and_link(resources=[judge], search=Mock(ALIASES, noise=0.3), call_counts=call_counts)
    assert 0 < call_counts.total() < 60
    assert {parent for *_, parent in call_counts} == {"search"}
    assert compute_f1(result) > 0.9


def test_planner_limits_requests_to_uninformative_resource(train_and_link, call_counts):
    @frugalink.resource(price=3, per="pair", attributes=["noise"])
    async def get_constant(left, right):
        return {"noise": 1}

    assert train_and_link(resources=[get_constant])[1].summary.spending.requests < 30


def test_parent_response_is_fetched_first_and_passed_by_keyword(train_and_link, call_counts):
    @frugalink.resource(price=1, per="left", attributes=["known"], compare=lambda index, right: {"known": 1})
    async def get_index(record):
        call_counts["index"] += 1
        return list(EXPANSIONS).index(record["name"])

    def compare_names(expansion, right):
        return {"same": expansion == right["name"]}

    @frugalink.resource(price=1, per="left", attributes=["same"], parents=["get_index"], compare=compare_names)
    async def get_entry(record, get_index):
        call_counts["entry"] += 1
        return ALIASES[get_index][1]

    baseline, result = train_and_link(resources=[get_entry, get_index], call_counts=call_counts)
    assert call_counts["index"] >= call_counts["entry"] > 0
    assert result.summary.spending.spent == call_counts.total()
    assert compute_f1(result) > compute_f1(baseline) + 0.02


def test_pages_improve_f1_when_snippets_are_empty(train_and_link):
    topic_indices = {name: n for n, names in enumerate(ALIASES) for name in names}

    def serve_page(request):
        if request.path == "/robots.txt":
            return StubResponse("", 404)
        words = random.Random(int(request.path.split("/")[1])).choices("abcdefghij", k=60)
        return StubResponse(
            " ".join(map("".join, zip(*[iter(words)] * 5, strict=True))), headers={"Content-Type": "text/plain"}
        )

    with LoopbackServer(serve_page) as server:

        class TitleOnlySearch(Mock):
            async def search(self, query):
                names = [
                    name for name in query.any_of or query.all_of[:2] if name in topic_indices and len(query.all_of) < 2
                ]
                return SearchResult(
                    tuple(Hit(name, f"{server.url}/{topic_indices[name]}/{len(name)}", "") for name in names),
                    None,
                    False,
                )

        class SingleUseFetcher(PageFetcher):
            async def fetch_text(self, url):
                fetcher = PageFetcher(allow_private=True, rate_per_host=1000)
                try:
                    return await fetcher.fetch_text(url)
                finally:
                    await fetcher.close()

        search = TitleOnlySearch()
        search.capabilities = Capabilities(supports_boolean_operators=True, is_remote=False)
        baseline, result = train_and_link(search=search, resources=[WebpageSource(SingleUseFetcher(), 1)])
    assert 0 < result.summary.spending.by_source["webpage"] < 2 * len(TEST_ALIASES)
    assert compute_f1(result) > compute_f1(baseline) + 0.01


def test_pages_on_private_addresses_are_rejected_by_default(tmp_path):
    with LoopbackServer(lambda request: StubResponse("secret")) as server:

        class LoopbackSearch(Mock):
            async def search(self, query):
                result = await super().search(query)
                return SearchResult(tuple(Hit(hit.title, server.url, hit.snippet) for hit in result.hits), None, False)

        options = {"search": LoopbackSearch(ALIASES), "pages": True, "budget": 80, "store": tmp_path}
        with pytest.raises(frugalink.ProviderError, match="private or loopback"):
            frugalink.train(*make_datasets(TRAINING_ALIASES[:30]), matches=TRAINING_ALIASES[:30], **options)
    assert not server.requests


def test_malformed_response_is_rejected_after_two_requests(call_counts, tmp_path):
    @frugalink.resource(price=1, per="pair", attributes=["same"])
    async def get_wrong_key(left, right):
        call_counts["get_wrong_key"] += 1
        return {"sam": 1}

    with pytest.raises(frugalink.InputError, match=r"'sam'.* not a dict of numbers for 'same'"):
        frugalink.train(
            *make_datasets(TRAINING_ALIASES),
            matches=TRAINING_ALIASES,
            resources=[get_wrong_key],
            budget=300,
            store=tmp_path,
        )
    assert call_counts.total() == 2


def test_invalid_declaration_is_rejected_before_any_request(call_counts, tmp_path):
    def train_model(resource):
        frugalink.train(
            *make_datasets(TRAINING_ALIASES), matches=TRAINING_ALIASES, resources=[resource], budget=50, store=tmp_path
        )

    with pytest.raises(frugalink.InputError, match="'register', which is not declared"):
        train_model(make_judge(call_counts, parents=["register"]))
    with pytest.raises(frugalink.InputError, match="add `search`"):
        train_model(make_judge(call_counts, parents=["search"]))
    assert not call_counts
