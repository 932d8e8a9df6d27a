"""Page downloads as an evidence source: search -> webpage -> TF and TF-IDF -> cosine."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from frugalink.attributes import page_similarity
from frugalink.connectors.base import Hit
from frugalink.connectors.page_fetcher import PageFetcher
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.source import Mask, RequestType, Targets
from frugalink.engine.sources.resource import Resource
from frugalink.engine.sources.search.snippet_index import NAME_SEARCH, SnippetIndex

MAX_PAGE_LENGTH = 20_000  # Characters. The start of a page shows its topic.
ATTRIBUTES = "tf cosine", "tf-idf cosine"
_get_term_frequencies = lru_cache(maxsize=4096)(page_similarity.compute_term_frequencies)


class WebpageSource(Resource):
    """For each record, the best page that its search found."""

    is_self_contained = False  # A page is also scanned for names, as a snippet is.

    def __init__(self, fetcher: PageFetcher, price: float) -> None:
        async def fetch_page(record: Mapping[str, str], search: Sequence[Hit]) -> dict[str, str]:
            hit = next((hit for hit in search if fetcher.supports_url(hit.url)), search[0])
            return {
                "title": hit.title,
                "url": hit.url,
                "snippet": (await fetcher.fetch_text(hit.url))[:MAX_PAGE_LENGTH],
            }

        super().__init__("webpage", fetch_page, price, "record", ATTRIBUTES, (NAME_SEARCH.name,), _compare_pages)

    def get_requestable_mask(self, evidence: EvidenceSet, request_type: RequestType, targets: Targets) -> Mask:
        """Exclude the records whose search found nothing."""
        is_mentioned = evidence.get_index(SnippetIndex).mentions[targets, 0] > 0
        return ~evidence.coverage[NAME_SEARCH.name][targets] | is_mentioned

    def index_response(
        self, evidence: EvidenceSet, request_type: RequestType, request: EvidenceRequest, response: Any
    ) -> None:
        super().index_response(evidence, request_type, request, response)
        evidence.get_index(SnippetIndex).add_snippet(Hit(response["title"], response["url"], response["snippet"]))

    def transform_responses(self, responses: Mapping[int, Any]) -> Mapping[int, Any]:
        vectors = {index: _get_term_frequencies(page["snippet"]) for index, page in responses.items()}
        idf = page_similarity.compute_idf(vectors.values())
        return {index: (vector, page_similarity.compute_tf_idf(vector, idf)) for index, vector in vectors.items()}


def _compare_pages(
    left: Sequence[page_similarity.TermVector], right: Sequence[page_similarity.TermVector]
) -> dict[str, float]:
    return dict(zip(ATTRIBUTES, map(page_similarity.compute_cosine, left, right, strict=True), strict=True))
