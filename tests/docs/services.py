"""Loopback replacements for the services that the samples name: example.org and a local language model."""

import json

from tests.servers.chat import build_chat_body
from tests.servers.loopback import StubResponse

SERVICE_URLS = ("https://example.org", "http://localhost:11434")


def handle_request(request):
    match request.path:
        case "/v1/chat/completions":
            prompt = json.loads(request.body["messages"][-1]["content"])
            verdicts = dict.fromkeys(prompt["candidates"], "same")
            return StubResponse(build_chat_body("openai", json.dumps(verdicts)))
        case "/archive/search":
            document = {"title": "Result", "url": "https://example.org/1", "abstract": request.params["q"]}
            return StubResponse({"response": {"found": 1, "docs": [document]}})
        case "/reconcile" if request.body is None:
            return StubResponse({"versions": ["0.2"], "name": "Register", "extend": {}})
        case "/reconcile" if "extend" in request.body:
            return StubResponse({"meta": [], "rows": {id: {} for id in json.loads(request.body["extend"])["ids"]}})
        case "/reconcile":
            [(query_id, query)] = json.loads(request.body["queries"]).items()
            return StubResponse({query_id: {"result": [{"id": query["query"], "name": query["query"], "score": 90}]}})
        case "/api/search":
            name = request.params["q"]
            entry = {"number": name, "names": [{"text": name}], "relevance": 1, "address": {"city": "York"}}
            return StubResponse({"data": [entry]})
        case path if path.startswith("/api/charities/"):
            return StubResponse({"former_names": [], "accounts": [{"income": 1}]})
    return StubResponse("", 404)
