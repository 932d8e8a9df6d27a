"""The base class of judges that prompt a language model over HTTP, with token accounting."""

import json
import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import BadQuery
from frugalink.connectors.http import Request, Response
from frugalink.connectors.http_service import HttpService
from frugalink.connectors.json_settings import hash_settings
from frugalink.connectors.judge.base import JudgeQuery, JudgeResult, UnusableResponse
from frugalink.connectors.judge.prompt import SYSTEM_PROMPT, parse_verdicts, render_records
from frugalink.errors import InputError, ProviderError

TOKENS_PER_PRICE = 1_000_000
TEMPLATE_TOKEN_COUNT = 200  # An upper bound on what a chat template adds to the messages.
# Keys of the request body that the cost bound or the parser relies on.
RESERVED_BODY_KEYS = frozenset(("model", "messages", "system", "max_tokens", "max_completion_tokens", "n", "stream"))
# Errors that depend on the records. Requests are otherwise equal, so any other HTTP 400 would recur for all of them.
_RECORD_ERROR_PATTERN = re.compile(
    r"context.(size|length|window)|too long|content.(filter|policy)|invalid.prompt", re.I
)


@dataclass(frozen=True)
class Completion:
    """A model's response.

    Attributes:
        text: The visible text.
        stop_reason: Why generation ended, or None if the model finished normally.
        token_counts: The numbers of input and output tokens, as reported.
    """

    text: str
    stop_reason: str | None
    token_counts: tuple[Any, Any]


class ChatJudge(HttpService, ABC):
    """A `JudgeConnector` for a language model. Parameter names are TOML keys.

    Args:
        target: `MODEL`, or `MODEL@URL` for another server.
        input_price: The price of a million input tokens.
        output_price: The price of a million output tokens, hidden reasoning included.
        max_tokens: The maximum number of output tokens in a response, hidden reasoning included.
        candidates: The maximum number of candidates in one prompt.
        instructions: Text to add to the system prompt, such as what counts as the same entity.
        body: Further parameters of the request, such as `reasoning_effort`.
        key_env: The name of the environment variable that contains the API key. The vendor's usual variable is the
            default only for the vendor's own URL, so that its key is never sent to another server unasked.

    Raises:
        InputError: If `target` has no model or an invalid URL, or a setting is out of range.
    """

    default_timeout_seconds = 120.0
    kind: ClassVar[str]
    default_url: ClassVar[str]
    default_key_env: ClassVar[str]

    def __init__(
        self,
        target: str,
        *,
        input_price: float | None = None,
        output_price: float | None = None,
        max_tokens: int = 1024,
        candidates: int = 5,
        instructions: str = "",
        body: dict[str, Any] | None = None,
        key_env: str | None = None,
    ) -> None:
        self.model, *urls = re.split(r"@(?=\w+://)" if "://" in target else "@", target, maxsplit=1)
        if not self.model:
            raise InputError(f"A judge requires a model, as in {self.kind}:MODEL or {self.kind}:MODEL@URL")
        url = urls[0].rstrip("/") if urls else self.default_url
        self.is_vendor_url = url == self.default_url
        key_env = key_env or (self.default_key_env if self.is_vendor_url else None)
        super().__init__(self.kind, url, usual_url=self.default_url, key_env=key_env)
        self._token_prices = [price for price in (input_price, output_price) if price is not None]
        if len(self._token_prices) == 1 or not all(0 <= price < math.inf for price in self._token_prices):
            raise InputError("Set both input_price and output_price, to non-negative prices of a million tokens.")
        if min(max_tokens, candidates) < 1:
            raise InputError(f"max_tokens and candidates must be positive, got {max_tokens} and {candidates}.")
        self.max_tokens, self._extra_body = max_tokens, body or {}
        if reserved_keys := RESERVED_BODY_KEYS & self._extra_body.keys():
            raise InputError(f"A judge's `body` cannot set {min(reserved_keys)!r}.")
        self.system_prompt = f"{SYSTEM_PROMPT} {instructions}".strip()
        self.needs_key = bool(key_env)
        self.capabilities = Capabilities(page_size=candidates, rate=5, concurrency=4)
        self.name = f"{self.kind}:{self.model}" + ("" if self.is_vendor_url else f"@{self.url}")
        if instructions or body:
            self.name += f"#{hash_settings([instructions, body])}"

    @abstractmethod
    def build_request(self, text: str, candidate_count: int) -> Request:
        """Build the HTTP request whose user message is `text`."""

    @abstractmethod
    def parse_completion(self, response: Response) -> Completion:
        """Parse a response with any status. `HttpService.send_request` describes the errors."""

    def render_query(self, query: JudgeQuery) -> str:
        return render_records(query)

    def get_max_cost(self, query: JudgeQuery) -> float | None:
        # A token has at least one byte, and the body contains all text that the model reads.
        body = json.dumps(self._build_full_request(query).body, ensure_ascii=False)
        return self._compute_cost((len(body.encode()) + TEMPLATE_TOKEN_COUNT, self.max_tokens))

    async def judge_candidates(self, query: JudgeQuery) -> JudgeResult:
        def parse_result(response: Response) -> JudgeResult:
            completion = self.parse_completion(response)
            cost = self._compute_cost(completion.token_counts)
            if completion.stop_reason in ("length", "max_tokens"):
                raise UnusableResponse(f"the response was truncated at max_tokens={self.max_tokens}", cost)
            if completion.stop_reason:
                raise UnusableResponse(f"the model stopped early ({completion.stop_reason})", cost)
            if (probabilities := parse_verdicts(completion.text, len(query.candidates))) is None:
                raise UnusableResponse(f"the response is not one verdict per candidate: {completion.text}", cost)
            return JudgeResult(probabilities, cost)

        return await self.send_request(self._build_full_request(query), parse_result)

    def check_error(self, response: Response, message: str) -> None:
        """Raise the error for a status other than 200, whose text from the service is `message`."""
        if response.status != 200 and _RECORD_ERROR_PATTERN.search(message):
            raise BadQuery(f"HTTP {response.status}: {message}")
        if response.status in (400, 404, 422):
            raise ProviderError(
                f"the request was refused: check the model and the URL (HTTP {response.status}: {message})"
            )
        self.check_status(response, message)

    def _build_full_request(self, query: JudgeQuery) -> Request:
        request = self.build_request(self.render_query(query), len(query.candidates))
        return replace(request, body=request.body | self._extra_body)

    def _compute_cost(self, token_counts: tuple[Any, Any]) -> float | None:
        if not self._token_prices or not all(type(count) is int and count >= 0 for count in token_counts):
            return None
        # Some proxies report zero for unknown usage. No prompt is empty.
        return math.sumprod(token_counts, self._token_prices) / TOKENS_PER_PRICE if token_counts[0] else None
