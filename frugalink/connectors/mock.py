"""A simulated search service for the demo and for tests. It generates its pages from a list of aliases."""

import asyncio
import csv
import hashlib
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.errors import Unavailable
from frugalink.connectors.in_process import InProcessConnector
from frugalink.connectors.quota import Quota
from frugalink.connectors.text import tokenize_lowercase
from frugalink.errors import InputError

ALIAS_TEMPLATES = (
    "This simulated page describes {second} ({first}) at some length.",
    "On this simulated page, {first} stands for {second}.",
    "A simulated note on {first}, also known as {second}.",
)
NOISE_TEMPLATES = (
    "This simulated page mentions {first} in passing and, after some other matters, turns to {second}.",
    "A simulated comparison of {first} with {second}.",
)
SINGLE_NAME_TEMPLATE = "This simulated page speaks of {name} alone."


class Mock(InProcessConnector):
    """A deterministic `Connector` that searches generated pages.

    Args:
        aliases: The pairs of names that co-occur on a page.
        seed: The random seed for page generation and failures.
        latency: The delay of each request, in seconds.
        noise: The probability that a pair has no shared page, and also that a name co-occurs with a random name.
        failures: The probability that a request raises `Unavailable`.
        quota: The daily request quota, or None for no limit.

    Attributes:
        query_counts: The number of requests received for each query.
    """

    def __init__(
        self,
        aliases: Iterable[tuple[str, str]] = (),
        *,
        seed: int = 0,
        latency: float = 0.0,
        noise: float = 0.1,
        failures: float = 0.0,
        quota: int | None = None,
    ) -> None:
        pairs = sorted((first, second) for first, second in aliases)
        self.name = f"mock:{hashlib.sha256(json.dumps([pairs, seed, noise]).encode()).hexdigest()[:12]}"
        self.capabilities = Capabilities(
            counts=True, supports_boolean_operators=True, is_remote=False, quota=None if quota is None else Quota(quota)
        )
        self.query_counts: Counter[Query] = Counter()
        self._seed, self._latency_seconds, self._failure_rate = seed, latency, failures
        self._pages = _generate_pages(pairs, noise, random.Random(seed))
        self._inverted_index: defaultdict[str, set[int]] = defaultdict(set)
        for page_index, page in enumerate(self._pages):
            for token in tokenize_lowercase(page):
                self._inverted_index[token].add(page_index)

    async def execute_query(self, query: Query) -> SearchResult:
        self.query_counts[query] += 1
        # Seed with the query and the attempt number, so that failures do not depend on the order of requests.
        uniform_draw = random.Random(f"{self._seed} {query.key} {self.query_counts[query]}").random()
        await asyncio.sleep(self._latency_seconds)
        if uniform_draw < self._failure_rate:
            raise Unavailable("a simulated failure")
        page_indices = sorted(set.intersection(*(set().union(*map(self._find_pages, group)) for group in query.groups)))
        hit_indices = page_indices[: self.capabilities.page_size]
        hits = tuple(Hit(f"Simulated page {index}", f"mock:page/{index}", self._pages[index]) for index in hit_indices)
        return SearchResult(hits, len(page_indices), len(page_indices) > len(hits))

    async def close(self) -> None:
        pass

    def _find_pages(self, phrase: str) -> set[int]:
        tokens = tokenize_lowercase(phrase)
        postings = min((self._inverted_index[token] for token in tokens), key=len)
        padded_phrase = f" {' '.join(tokens)} "
        return {index for index in postings if padded_phrase in f" {' '.join(tokenize_lowercase(self._pages[index]))} "}


def _generate_pages(pairs: list[tuple[str, str]], noise: float, rng: random.Random) -> list[str]:
    pages: list[str] = []
    for first, second in pairs:
        if rng.random() >= noise:
            templates = rng.sample(ALIAS_TEMPLATES, rng.randint(1, 3))
            pages.extend(template.format(first=first, second=second) for template in templates)
        for name, random_name in ((first, rng.choice(pairs)[1]), (second, rng.choice(pairs)[0])):
            if rng.random() < 0.5:
                pages.append(SINGLE_NAME_TEMPLATE.format(name=name))
            if rng.random() < noise:
                pages.append(rng.choice(NOISE_TEMPLATES).format(first=name, second=random_name))
    rng.shuffle(pages)
    return pages


def open_mock(
    target: str,
    *,
    seed: int = 0,
    latency: float = 0.0,
    noise: float = 0.1,
    failures: float = 0.0,
    quota: int | None = None,
) -> Mock:
    """Create a `Mock` whose aliases are the rows of the two-column CSV file `target`, or none if `target` is empty."""
    try:
        lines = Path(target).read_text(encoding="utf-8-sig").splitlines() if target else []
        aliases = [(first, second) for first, second in filter(None, csv.reader(lines))]
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{target} cannot be read as two columns of aliases: {error}.") from None
    return Mock(aliases, seed=seed, latency=latency, noise=noise, failures=failures, quota=quota)
