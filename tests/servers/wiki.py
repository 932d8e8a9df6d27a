"""A stub of the MediaWiki search API that records its queries and injects faults."""

import html
import random
import re
import threading
import time
from collections import Counter

from tests.servers.loopback import DROP_CONNECTION, LoopbackServer, StubResponse

FAULT_RESPONSES = {
    "throttled": StubResponse({}, 429, {"Retry-After": "0"}),
    "error in a 200": StubResponse({"error": {"code": "cirrussearch-backend-error", "info": "Try later."}}),
    "html page": StubResponse("<html><h1>Bad gateway</h1></html>", headers={"Content-Type": "text/html"}),
    "dropped": DROP_CONNECTION,
    "truncated": StubResponse('{"query": {"search": [', headers={"Content-Length": 500}, stream=()),
}


def make_alias_pages(aliases):
    """Return one (title, text) page for each (short form, long form) in `aliases`, containing both names."""
    return [
        (long_form, f"{long_form} ({short_form}) is the subject of this page.") for short_form, long_form in aliases
    ]


def pad_tokens(text):
    """Return the tokens of `text` delimited by spaces, so that a substring test matches whole words."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.lower()), ""])


class WikiServer(LoopbackServer):
    """`pages` are (title, text). Pass `.spec` to --search.

    `received_queries` has the query of every request, and `successful_queries` of those that succeeded.
    `on_request`, if set, is called with the request count before each response.
    """

    def __init__(self, pages, *, latency=0.0, fault_rate=0.0, has_hit_counts=True):
        super().__init__(self.handle_search)
        self.pages = [(title, text, pad_tokens(f"{title} {text}")) for title, text in pages]
        self.latency, self.fault_rate, self.has_hit_counts = latency, fault_rate, has_hit_counts
        self.spec = f"mediawiki:{self.url}/w/api.php"
        self.received_queries, self.successful_queries, self.on_request = [], [], None
        self._attempt_counts, self._lock = Counter(), threading.Lock()

    def handle_search(self, request):
        query = request.params["srsearch"]
        with self._lock:
            self.received_queries.append(query)
            self._attempt_counts[query] += 1
            request_count, rng = len(self.received_queries), random.Random(f"{query} {self._attempt_counts[query]}")
        if self.on_request:
            self.on_request(request_count)
        time.sleep(self.latency)
        if rng.random() < self.fault_rate:
            return rng.choice(list(FAULT_RESPONSES.values()))
        if len(query) > 300:
            return StubResponse({"error": {"code": "cirrussearch-query-too-long", "info": "Too long."}})
        page_indices = self.find_pages(query)
        self.successful_queries.append(query)
        results = [
            {
                "ns": 0,
                "title": self.pages[index][0],
                "pageid": index + 1,
                "snippet": html.escape(self.pages[index][1][:200]),
            }
            for index in page_indices[:10]
        ]
        return StubResponse(
            {
                "query": {
                    "searchinfo": {"totalhits": len(page_indices)} if self.has_hit_counts else {},
                    "search": results,
                }
            }
        )

    def find_pages(self, query):
        """Return ranked page indices. As in CirrusSearch, an OR group is optional if another phrase is required."""
        required, optional = [], []
        for or_group in re.findall(r'"[^"]*"(?: OR "[^"]*")*', query):
            phrases = [pad_tokens(phrase) for phrase in re.findall(r'"([^"]*)"', or_group)]
            (optional if len(phrases) > 1 else required).extend(phrases)
        ranked = []
        for index, (_, _, text) in enumerate(self.pages):
            optional_match_count = sum(phrase in text for phrase in optional)
            if all(phrase in text for phrase in required) and (required or optional_match_count):
                ranked.append((-optional_match_count, index))
        return [index for _, index in sorted(ranked)]
