"""Judge connectors, against stub services on loopback."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.connectors import BadQuery, QuotaSpent, Throttled, Unavailable
from frugalink.connectors.judge import JudgeQuery, JudgeResult, UnusableResponse, open_judge
from frugalink.connectors.judge.prompt import render_records
from frugalink.errors import InputError, ProviderError
from tests.connectors.helpers import closing_connector
from tests.servers.chat import build_chat_body
from tests.servers.loopback import LoopbackServer, StubResponse

KINDS = ("openai", "anthropic")
PRICES = {"input_price": 2, "output_price": 10}
EXPECTED_COST = (100 * 2 + 10 * 10) / 1e6
QUERY = JudgeQuery(
    {"id": "L1", "name": "Acme", "city": None}, ({"id": "R1", "name": "ACME AG"}, {"id": "R2", "name": "Apex"})
)
VERDICTS = '{"1": "same", "2": "different"}'


async def judge_stub(kind, response, **connector_settings):
    with LoopbackServer(lambda _: response if isinstance(response, StubResponse) else StubResponse(response)) as server:
        async with closing_connector(open_judge(f"{kind}:tiny@{server.url}", **connector_settings)) as judge:
            return await judge.judge_candidates(QUERY), server.requests[0]


@pytest.mark.parametrize(("kind", "path"), [("openai", "/v1/chat/completions"), ("anthropic", "/v1/messages")])
async def test_one_prompt_has_all_candidates_and_usage_gives_the_cost(kind, path):
    result, request = await judge_stub(kind, build_chat_body(kind, VERDICTS), instructions="Sizes differ.", **PRICES)
    assert result == JudgeResult((1, 0), pytest.approx(EXPECTED_COST))
    assert (request.path, request.body["model"], request.body["max_tokens"]) == (path, "tiny", 1024)
    assert "Sizes differ." in (request.body.get("system") or request.body["messages"][0]["content"])
    assert json.loads(request.body["messages"][-1]["content"]) == {
        "record": {"name": "Acme"},
        "candidates": {"1": {"name": "ACME AG"}, "2": {"name": "Apex"}},
    }


@pytest.mark.parametrize("kind", KINDS)
async def test_cost_is_unknown_without_prices_or_usage(kind):
    body = build_chat_body(kind, VERDICTS)
    assert (await judge_stub(kind, body))[0].cost is None
    assert (await judge_stub(kind, body | {"usage": None}, **PRICES))[0].cost is None
    assert open_judge(f"{kind}:tiny").get_max_cost(QUERY) is None


@pytest.mark.parametrize(
    "text", ['```json\n{"2": "Unsure", "1": "same"}\n```', '<think>{"1": "x"}</think> {"1":"same","2":"unsure"}']
)
async def test_code_fence_and_reasoning_are_removed(text):
    assert (await judge_stub("openai", build_chat_body("openai", text)))[0].probabilities == (1, 0.5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("text", "is_truncated"),
    [
        (VERDICTS, True),
        ("", False),
        ("No match.", False),
        ('{"1": "same"}', False),
        ('{"1": "same", "2": false}', False),
        ('{"1": "same", "2": "same", "1": "different"}', False),
        (f"The record says {VERDICTS}, but I disagree.", False),
    ],
)
async def test_truncated_or_unparsable_response_is_a_billed_failure(kind, text, is_truncated):
    with pytest.raises(UnusableResponse) as error:
        await judge_stub(kind, build_chat_body(kind, text, is_truncated), **PRICES)
    assert error.value.cost == pytest.approx(EXPECTED_COST)


@pytest.mark.parametrize(
    ("kind", "status", "error", "expected_type"),
    [
        ("openai", 429, {"type": "insufficient_quota", "message": "no credit"}, QuotaSpent),
        ("openai", 429, {"type": "requests", "message": "slow down"}, Throttled),
        ("openai", 400, {"code": "context_length_exceeded", "message": "x"}, BadQuery),
        ("openai", 400, {"code": "unsupported_parameter", "message": "x"}, ProviderError),
        ("openai", 404, "model 'tiny' not found", ProviderError),
        ("openai", 503, {"code": 503, "message": "Loading model"}, Unavailable),
        ("openai", 200, {"message": "upstream failed"}, Unavailable),
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}, QuotaSpent),
        ("anthropic", 400, {"message": "prompt is too long"}, BadQuery),
        ("anthropic", 400, {"message": "You have reached your specified API usage limits"}, ProviderError),
        ("anthropic", 401, {"message": "invalid x-api-key"}, ProviderError),
        ("anthropic", 529, {"message": "Overloaded"}, Unavailable),
    ],
)
async def test_service_errors(kind, status, error, expected_type):
    with pytest.raises(expected_type):
        await judge_stub(kind, StubResponse({"error": error}, status))


@pytest.mark.parametrize("kind", KINDS)
async def test_vendor_key_goes_to_another_server_only_if_configured(kind, monkeypatch):
    key_env = f"{kind.upper()}_API_KEY"
    monkeypatch.setenv(key_env, "a-long-secret-key")
    body = build_chat_body(kind, VERDICTS)
    assert "secret" not in repr((await judge_stub(kind, body))[1])
    assert "secret" in repr((await judge_stub(kind, body, key_env=key_env))[1].headers)
    with pytest.raises(ProviderError, match=r"bad \[key\]"):
        await judge_stub(kind, StubResponse({"error": {"message": "bad a-long-secret-key"}}, 401), key_env=key_env)
    monkeypatch.delenv(key_env)
    with pytest.raises(ProviderError, match=key_env):
        open_judge(f"{kind}:tiny").prepare()


def test_openai_itself_gets_the_parameters_of_reasoning_models():
    body = open_judge("openai:tiny").build_request("", 1).body
    assert body["max_completion_tokens"] == 1024 and not {"max_tokens", "temperature"} & body.keys()


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.text(min_size=1) | st.sampled_from(['"}', "\\", "<|im_end|>", "[/INST]"]), min_size=1).map("".join))
def test_record_text_stays_a_json_string(value):
    text = render_records(JudgeQuery({"name": value}, ({value + "!": "b"},)))
    assert json.loads(text) == {"record": {"name": value}, "candidates": {"1": {value + "!": "b"}}}
    assert "<" not in text and "[/INST]" not in text


@pytest.mark.parametrize(("value", "expected"), [(True, 1), (np.False_, 0), (np.float32(0.25), 0.25), (None, 0.5)])
async def test_function_may_be_sync_or_async(value, expected):
    async def judge_async(left, right):
        return value if (left["id"], right["id"]) == ("L1", "R1") else "wrong records"

    query = JudgeQuery(QUERY.record, QUERY.candidates[:1])
    for function in (judge_async, lambda left, right: value):
        assert await open_judge(function).judge_candidates(query) == JudgeResult((expected,))


@pytest.mark.parametrize("value", ["no", 85, float("nan")])
async def test_function_with_an_invalid_value_is_reported(value):
    with pytest.raises(InputError, match="expected a bool or a probability"):
        await open_judge(lambda *_: value).judge_candidates(JudgeQuery(QUERY.record, QUERY.candidates[:1]))


@pytest.mark.parametrize(
    ("spec", "connector_settings", "message"),
    [
        ("gpt", {}, "Available connectors: anthropic, openai"),
        ("openai", {}, "requires a model"),
        ("openai:tiny@localhost:8080", {}, "requires an http or https URL"),
        ("openai:tiny@my-server:8080/v1", {}, "requires an http or https URL"),
        ("openai:tiny", {"input_price": 1}, "both input_price and output_price"),
        ("openai:tiny", {"body": {"n": 5}}, "cannot set 'n'"),
    ],
)
def test_invalid_spec_or_settings(spec, connector_settings, message):
    with pytest.raises(InputError, match=message):
        open_judge(spec, **connector_settings)
