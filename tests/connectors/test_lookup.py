"""Look-up connectors, against stub services on loopback."""

import json
from contextlib import asynccontextmanager
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.connectors import BadQuery, QuotaSpent, Throttled, Unavailable
from frugalink.connectors.lookup import Entry, EntryDetails, LookupQuery, LookupResult
from frugalink.connectors.provider_settings import check_provider_settings
from frugalink.errors import InputError, ProviderError
from tests.connectors.helpers import closing_connector, look_up_name, open_lookup
from tests.servers.loopback import LoopbackServer, StubResponse

KEY = "a-long-secret/key"
MANIFEST = {"name": "Stub", "identifierSpace": "urn:id", "schemaSpace": "urn:schema"}
JSON_SETTINGS = {"results": "data", "params": {"q": "{query}"}}


@asynccontextmanager
async def open_stub(kind, handler, manifest=MANIFEST, **connector_settings):
    """Yield a connector and the requests that it sent. `handler` may be a constant response."""

    def respond(request):
        if kind == "reconcile" and request.body is None and request.path == "/api":
            return StubResponse(manifest)
        response = handler(request) if callable(handler) else handler
        return response if isinstance(response, StubResponse) else StubResponse(response)

    with LoopbackServer(respond) as server:
        url = f"{server.url}/api"
        if kind == "wikidata":
            connector = open_lookup("wikidata:de", url=url, **connector_settings)
        else:
            connector = open_lookup(f"{kind}:{url}", **(JSON_SETTINGS if kind == "json" else {}) | connector_settings)
        async with closing_connector(connector):
            yield connector, server.requests


EMPTY_BODIES = {
    "reconcile": {"q0": {"result": []}},
    "wikidata": {"search": [], "success": 1},
    "ror": {"number_of_results": 0, "items": []},
    "gleif": {"data": []},
    "json": {"data": []},
}


@pytest.mark.parametrize("kind", EMPTY_BODIES)
async def test_only_an_explicit_empty_list_means_no_entries(kind):
    async with open_stub(kind, EMPTY_BODIES[kind]) as (connector, requests):
        assert (await look_up_name(connector, "Acme", salary="90210")).entries == ()
    assert "90210" not in repr(requests)
    failures = [
        (StubResponse({}), Unavailable),
        (StubResponse("<html>"), Unavailable),
        (StubResponse(json.dumps(EMPTY_BODIES[kind]).replace("[]", '""')), Unavailable),
        (StubResponse(EMPTY_BODIES[kind], 500), Unavailable),
        (StubResponse("Slow down", 429, {"Retry-After": "3"}), Throttled),
        (StubResponse({}, 400), BadQuery),
        (StubResponse({}, 401), ProviderError),
    ]
    responses = iter(response for response, _ in failures)
    async with open_stub(kind, lambda _: next(responses)) as (connector, _):
        for _, error_type in failures:
            with pytest.raises(error_type):
                await look_up_name(connector, "Acme")


async def test_reconciliation_sends_configured_properties_and_ranks_entries():
    candidates = [
        {"id": "2", "name": "Acme Ltd", "score": 3, "type": ["org"]},
        {"id": 1, "name": "Acme AG", "score": 9.5, "match": False, "type": [{"id": "o", "name": "Company"}]},
        {"id": "2", "name": "Acme Ltd", "score": 1},
    ]
    options = {"type": "org", "properties": {"town": "P1"}}
    async with open_stub("reconcile", {"q0": {"result": candidates}}, **options) as (connector, requests):
        result = await look_up_name(connector, ' Acme\n"A&B" ', town="Köln", phone="555")
        await look_up_name(connector, "Other")
    assert result == LookupResult(
        (Entry("1", "Acme AG", 9.5, (), {"type": "Company"}, False), Entry("2", "Acme Ltd", 3, (), {"type": "org"}))
    )
    assert [request.body is None for request in requests] == [True, False, False]
    assert json.loads(requests[1].body["queries"]) == {
        "q0": {"query": 'Acme "A&B"', "limit": 5, "type": "org", "properties": [{"pid": "P1", "v": "Köln"}]}
    }


async def test_reconciliation_details_use_data_extension():
    def respond(request):
        if "queries" in request.body:
            return EMPTY_BODIES["reconcile"]
        row = {"aliases": [{"str": "ACME; the firm"}], "P2": [{"id": "Q5", "name": "Bonn"}, {"int": 0}], "P3": []}
        return {"meta": [{"id": "P2", "name": "seat"}], "rows": {"7": row}}

    async with open_stub("reconcile", respond, MANIFEST | {"extend": {}}) as (connector, requests):
        assert (await look_up_name(connector, "Acme")).has_details
        assert await connector.fetch_details("7") == EntryDetails(("ACME", "the firm"), {"seat": "Bonn; 0"})
    assert json.loads(requests[-1].body["extend"]) == {"ids": ["7"], "properties": [{"id": "aliases"}]}


async def test_reconciliation_does_not_follow_a_manifest_to_another_origin():
    with LoopbackServer(lambda _: StubResponse({"properties": []})) as other_server:
        extend = {"propose_properties": {"service_url": other_server.url, "service_path": "/properties"}}
        async with open_stub("reconcile", EMPTY_BODIES["reconcile"], MANIFEST | {"extend": extend}) as (connector, _):
            assert not (await look_up_name(connector, "Acme")).has_details
    assert not other_server.requests


async def test_reconciliation_rejects_a_url_without_a_manifest():
    async with open_stub("reconcile", {}, "<html>") as (connector, _):
        with pytest.raises(ProviderError, match="no manifest"):
            await look_up_name(connector, "Acme")


@pytest.mark.parametrize(
    ("authentication", "expected"),
    [
        (None, f"'authorization': 'Bearer {KEY}'"),
        ({"type": "apiKey", "in": "header", "name": "X-Key"}, f"'x-key': '{KEY}'"),
        ({"type": "apiKey", "in": "query", "name": "token"}, "token=a-long-secret"),
        ({"type": "http", "scheme": "basic"}, "Basic YS1sb25nLXNlY3JldC9rZXk="),
    ],
)
async def test_reconciliation_sends_the_key_as_the_manifest_specifies(monkeypatch, authentication, expected):
    monkeypatch.setenv("REGISTER_KEY", KEY)
    body = {"q0": {"result": [{"id": "1", "name": "A", "score": 1, "description": f"see ?key={KEY}"}]}}
    manifest = MANIFEST | {"authentication": authentication}
    async with open_stub("reconcile", body, manifest, key_env="REGISTER_KEY") as (connector, requests):
        (entry,) = (await look_up_name(connector, "Acme")).entries
    assert expected in repr(requests[-1])
    assert entry.fields == {"description": "see ?key=[key]"}


async def test_wikidata_search_and_aliases():
    def respond(request):
        if request.params["action"] == "wbsearchentities":
            item = {"id": "Q1", "label": "Köln", "description": "Stadt", "aliases": ["Cölln"]}
            return {"search": [item | {"match": {"text": "Cölln"}}, {"id": "Q2", "match": {"text": "Cöln"}}]}
        if request.params["ids"] == "bad":
            return {"error": {"code": "no-such-entity"}}
        entity = {"labels": {"en": {"value": "Cologne"}}, "aliases": {"mul": [{"value": "Colonia"}]}}
        return {"entities": {"Q9": entity if request.params["ids"] == "Q1" else {"labels": [], "aliases": []}}}

    async with open_stub("wikidata", respond, contact="me@example.org") as (connector, requests):
        result = await look_up_name(connector, "Cölln")
        assert await connector.fetch_details("Q1") == EntryDetails(("Cologne", "Colonia"))
        assert await connector.fetch_details("Q2") == EntryDetails()
        with pytest.raises(BadQuery):
            await connector.fetch_details("bad")
    assert result == LookupResult(
        (Entry("Q1", "Köln", None, ("Cölln",), {"description": "Stadt"}), Entry("Q2", "Cöln")), has_details=True
    )
    assert {"search": "Cölln", "language": "de", "uselang": "de"}.items() <= requests[0].params.items()
    assert "me@example.org" in requests[0].headers["user-agent"]


async def test_ror_uses_affiliation_matching():
    organization = {
        "id": "https://ror.org/00x",
        "names": [{"value": "UoX", "types": ["acronym"]}, {"value": "University of X", "types": ["ror_display"]}],
        "locations": [{"geonames_details": {"name": "Xton", "country_name": "Xland"}}],
    }
    bodies = iter([{"items": [{"organization": organization, "score": 0.9, "chosen": True}]}, {"errors": ["illegal"]}])
    async with open_stub("ror", lambda _: next(bodies)) as (connector, requests):
        (entry,) = (await look_up_name(connector, "Dept: A/B (UoX)")).entries
        with pytest.raises(BadQuery, match="illegal"):
            await look_up_name(connector, "Other")
    fields = {"city": "Xton", "country": "Xland"}
    assert entry == Entry("https://ror.org/00x", "University of X", 0.9, ("UoX",), fields, True)
    assert requests[0].params == {"affiliation": "Dept: A/B (UoX)"}


async def test_gleif_removes_filter_syntax_and_reads_other_names():
    entity = {"legalName": {"name": "Acme AG"}, "otherNames": [{"name": "Old Acme"}], "registeredAs": None}
    attributes = {"lei": "X1", "entity": entity | {"status": "ACTIVE"}, "registration": {"status": "LAPSED"}}
    async with open_stub("gleif", {"data": [{"attributes": attributes}]}) as (connector, requests):
        (entry,) = (await look_up_name(connector, "Acme, Inc*")).entries
    assert entry == Entry("X1", "Acme AG", None, ("Old Acme",), {"status": "ACTIVE", "registration_status": "LAPSED"})
    assert requests[0].params["filter[fulltext]"] == "Acme Inc"


async def test_json_register_fills_templates_and_follows_paths(monkeypatch):
    monkeypatch.setenv("REGISTER_KEY", KEY)
    item = {"no": 7, "names": [{"text": "Acme"}, {"text": "ACME AG"}], "seat": {"city": "Bonn"}}
    bodies = iter([{"data": [item]}, {"former": ["Apex"], "size": 3}, {"error": "no credit"}, {"data": [{"x": 1}]}])
    with LoopbackServer(lambda _: StubResponse(next(bodies))) as server:
        connector = open_lookup(
            f"json:{server.url}/search",
            results="data",
            id="no",
            name="names.0.text",
            aliases="names.*.text",
            fields={"city": "seat.city"},
            params={"q": "{query}", "near": "{record.town}", "token": "{key}"},
            details_url=server.url + "/entries/{id}",
            details={"aliases": "former", "size": "size"},
            key_env="REGISTER_KEY",
            quota_spent=["no credit"],
        )
        async with closing_connector(connector):
            result = await look_up_name(connector, "Acme {key}", town="Köln", phone="555")
            assert await connector.fetch_details("a/b") == EntryDetails(("Apex",), {"size": "3"})
            with pytest.raises(QuotaSpent):
                await look_up_name(connector, "Other")
            with pytest.raises(ProviderError, match="check the setting `id`"):
                await look_up_name(connector, "Other")
    assert result == LookupResult((Entry("7", "Acme", None, ("ACME AG",), {"city": "Bonn"}),), has_details=True)
    assert server.requests[0].params == {"q": "Acme {key}", "near": "Köln", "token": KEY}
    assert (server.requests[1].path, server.requests[1].params) == ("/entries/a%2Fb", {"token": KEY})


@pytest.mark.parametrize("file_name", ["register.csv", "register.jsonl"])
async def test_local_register_finds_misspelled_aliases(tmp_path, file_name):
    rows = [
        {"id": "007", "name": "Paracetamol", "aliases": ["Tylenol", "acetaminophen"], "form": "tablet"},
        {"id": "008", "name": "Ibuprofen", "aliases": [], "form": None},
    ]
    csv_text = "id,name,aliases,form\n007,Paracetamol,Tylenol|acetaminophen,tablet\n008,Ibuprofen,,\n"
    path = tmp_path / file_name
    path.write_text(csv_text if path.suffix == ".csv" else "\n".join(map(json.dumps, rows)))
    connector = open_lookup(f"local:{path}")
    (entry,) = (await look_up_name(connector, "TYLENOLL 500")).entries
    assert entry == Entry("007", "Paracetamol", entry.score, ("Tylenol", "acetaminophen"), {"form": "tablet"})
    assert (await look_up_name(connector, "ibuprofen")).entries == (Entry("008", "Ibuprofen", 1),)
    assert (await look_up_name(connector, "zzz")).entries == ()
    path.write_text(path.read_text().replace("tablet", "syrup"))
    assert open_lookup(f"local:{path}").name != connector.name
    with pytest.raises(InputError, match="no column 'title'"):
        open_lookup(f"local:{path}", name="title").prepare()


async def test_function_may_be_sync_or_async():
    def find_entries(record):
        return [{"id": 1, "name": record["title"], "aliases": ["x"], "row": record["id"], "score": 2}]

    async def find_entries_async(record):
        return find_entries(record)

    for function in (find_entries, find_entries_async, lambda record: find_entries_async(record)):
        connector = open_lookup(function)
        query = connector.build_query("Acme", {"id": "L1", "title": "Acme"})
        assert (await connector.look_up(query)).entries == (Entry("1", "Acme", 2, ("x",), {"row": "L1"}),)
        assert connector.build_query("ACME", {"id": "L2", "title": "ACME"}).key == query.key
        assert connector.build_query("Acme", {"id": "L1", "title": "Acme", "city": "Bonn"}).key != query.key


@pytest.mark.parametrize("value", ["Acme", ["Acme"], [{"name": "Acme"}], {"id": 1, "name": "Acme"}, 3])
async def test_function_with_an_invalid_value_is_reported(value):
    with pytest.raises(InputError, match="expected a list of dicts"):
        await look_up_name(open_lookup(lambda _: value), "Acme")


def test_function_names_distinguish_code_and_settings_but_not_call_logs():
    def make_function(language, calls):
        return lambda record: calls.append(language)

    functions = [lambda _: [], lambda _: None, make_function("de", []), make_function("fr", [])]
    functions += [partial(make_function, "de"), partial(make_function, "fr")]
    names = [open_lookup(function).name for function in functions]
    assert len(set(names)) == len(names)
    assert open_lookup(make_function("de", ["earlier call"])).name == names[2]


@settings(max_examples=50, derandomize=True)
@given(st.text(), st.dictionaries(st.text(), st.text(min_size=1), max_size=3))
def test_stored_forms_round_trip(name, fields):
    if query := LookupQuery.from_record(name, fields, fields, None):
        assert LookupQuery.from_key(query.key).key == query.key
    result = LookupResult((Entry("1", name, 0.5, tuple(fields), fields, True),), has_details=True)
    assert LookupResult.from_json(json.loads(json.dumps(result.to_json()))) == result


def test_unsendable_names_have_no_query():
    connector = open_lookup("wikidata")
    assert [connector.build_query(name, {}) for name in ("", " - ", "x" * 251)] == [None] * 3


@pytest.mark.parametrize(
    ("spec", "connector_settings", "message"),
    [
        ("wikipedia", {}, "Unknown lookup connector 'wikipedia'. Available connectors: gleif, json"),
        ("reconcile", {}, "requires an http or https URL"),
        ("local:missing.csv", {}, "missing.csv cannot be read"),
        ("ror", {"limit": 3}, "no setting 'limit'"),
        ("json:http://localhost/", {"results": "data"}, "must contain {query}"),
        ("json:http://localhost/{query}", {"results": "data", "details": {"a": "a"}}, "details_url"),
    ],
)
def test_invalid_spec_or_settings(spec, connector_settings, message):
    with pytest.raises(InputError, match=message):
        open_lookup(spec, **connector_settings)


def test_provider_tables_are_validated_for_their_role():
    check_provider_settings("json:URL", {"results": "data", "snippet": "text"})
    check_provider_settings("json:URL", {"results": "data", "aliases": "names"})
    check_provider_settings("openai:MODEL", {"input_price": 1, "output_price": 2.5})
    with pytest.raises(InputError, match="no setting 'price_in'"):
        check_provider_settings("anthropic:MODEL", {"price_in": 1})
    with pytest.raises(InputError, match="requires the setting 'snippet'"):
        check_provider_settings("json:URL", {"results": "data", "title": "heading"})
