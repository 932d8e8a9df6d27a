"""Sources that the engine does not know, implemented only against `EvidenceSource`."""

import json
from itertools import batched

import numpy as np
import pytest

import frugalink
from frugalink.connectors.mock import Mock
from frugalink.engine.effect_model import ShiftDistribution
from frugalink.engine.evidence.evidence_set import EvidenceRequest
from frugalink.engine.evidence.source import EvidenceSource, Observations, RequestType, SourcePrior
from frugalink.engine.scheduler import Provider
from tests.abbreviation_dataset import ALIASES, TEST_ALIASES, TRAINING_ALIASES, compute_f1, get_links, make_datasets

EXPANSIONS = dict(ALIASES)
BATCH_SIZE = 5


def make_prior(action_name):
    effect = ShiftDistribution.from_confirmation_rate(0.9)._replace(non_match_shifts=np.full(16, -5.0))
    return SourcePrior(f"{action_name} agrees", {(frozenset(), frozenset([action_name])): effect})


class GlossarySource(EvidenceSource):
    """One request expands several left names. An expansion that is a right name proposes a pair."""

    name, prior, providers = "glossary", make_prior("glossary:left"), (Provider("glossary"),)
    request_types = (RequestType("glossary", ("left",), is_batched=True, discovers_pairs=True),)

    def __init__(self):
        self.requests = []

    def create_requests(self, evidence, request_type, provider, targets):
        for indices in batched(targets.tolist(), BATCH_SIZE, strict=False):
            key = json.dumps([evidence.records.names[index] for index in indices])
            yield EvidenceRequest(request_type.name, provider.name, key, indices)

    async def fetch_response(self, evidence, request, parent_responses):
        self.requests.append(request)
        return {name: EXPANSIONS[name] for name in json.loads(request.key)}

    def discover_pairs(self, evidence):
        names, responses = evidence.records.names, evidence.target_responses[self.name]
        return np.array([left << 32 | names.index(responses[left][names[left]]) for left in responses], np.int64)

    def extract_observations(self, evidence, pairs):
        is_match, is_covered = (
            np.isin(pairs.keys, self.discover_pairs(evidence)),
            evidence.coverage[self.name][pairs.left],
        )
        columns = {"glossary: expands": np.where(is_covered, is_match, np.nan)}
        return Observations(columns, is_match, is_covered * np.where(is_match, 9.0, -5.0), agreement_mask=is_match)


class BatchJudgeSource(EvidenceSource):
    """One request judges a left record against several of its candidates."""

    name, prior, providers = "judge", make_prior("judge:pair"), (Provider("judge"),)
    request_types = (RequestType("judge", ("pair",), is_batched=True),)

    def create_requests(self, evidence, request_type, provider, targets):
        for left in dict.fromkeys((targets >> 32).tolist()):
            indices = left, *(targets[targets >> 32 == left] & 0xFFFFFFFF).tolist()
            yield EvidenceRequest(request_type.name, provider.name, str(indices), indices)

    async def fetch_response(self, evidence, request, parent_responses):
        return EXPANSIONS[evidence.records.names[request.record_indices[0]]]

    def extract_observations(self, evidence, pairs):
        responses, names = evidence.target_responses[self.name], evidence.records.names
        verdicts = {key: 6.0 if name == names[key & 0xFFFFFFFF] else -6.0 for key, name in responses.items()}
        return Observations({}, weights=np.array([verdicts.get(key, 0.0) for key in pairs.keys.tolist()]))


@pytest.fixture(scope="module")
def baseline():
    return frugalink.link(*make_datasets(TEST_ALIASES))


@pytest.fixture
def link(tmp_path):
    return lambda **options: frugalink.link(*make_datasets(TEST_ALIASES), store=tmp_path, **options)


def test_batched_source_discovers_pairs_without_labels(link, baseline):
    source = GlossarySource()
    result = link(resources=[source], budget=20)
    assert len(source.requests) == result.summary.spending.by_source["glossary"] <= 20
    assert max(len(request.record_indices) for request in source.requests) == BATCH_SIZE
    assert compute_f1(result) > compute_f1(baseline) + 0.1
    discovered = get_links(result) - set(baseline.scores.select("left_id", "right_id").rows())
    assert len(discovered) >= 5
    assert discovered <= set(TEST_ALIASES)
    explanation = result.explain(*min(discovered))
    assert explanation.evidence == "found"
    assert {share.reason: share.log_odds for share in explanation.shares}["evidence: glossary:left agrees"] >= 9


def test_rerun_with_custom_source_sends_no_requests(link):
    links, source = get_links(link(resources=[GlossarySource()], budget=10)), GlossarySource()
    assert get_links(link(resources=[source], budget=10)) == links
    assert not source.requests


def test_batched_pair_source_improves_f1_without_labels(link, baseline):
    assert compute_f1(link(resources=[BatchJudgeSource()], budget=60)) > compute_f1(baseline) + 0.02


def test_planner_prefers_custom_source_to_more_expensive_search(link):
    request_counts = link(
        resources=[GlossarySource()], search=Mock(ALIASES), price=5, budget=20
    ).summary.spending.by_source
    assert request_counts["glossary"] > request_counts.get("search", 0)


def test_training_includes_attributes_of_custom_source(link, baseline, tmp_path):
    options = {
        "matches": TRAINING_ALIASES,
        "resources": [GlossarySource()],
        "budget": 40,
        "store": tmp_path / "training",
    }
    model = frugalink.train(*make_datasets(TRAINING_ALIASES), **options).model
    assert "glossary: expands" in model.evidence_classifier.attributes
    assert compute_f1(link(model=model, resources=[GlossarySource()], budget=20)) > compute_f1(baseline) + 0.1
