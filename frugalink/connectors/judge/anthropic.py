"""Anthropic's Messages API."""

from frugalink.connectors.errors import QuotaSpent
from frugalink.connectors.http import Request, Response
from frugalink.connectors.json_settings import get_by_path
from frugalink.connectors.judge.chat import ChatJudge, Completion
from frugalink.connectors.service import listed

API_VERSION = "2023-06-01"
INPUT_USAGE_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicJudge(ChatJudge):
    """The URL is the API's base, without /v1/messages."""

    kind = "anthropic"
    default_url = "https://api.anthropic.com"
    default_key_env = "ANTHROPIC_API_KEY"

    def build_request(self, text: str, candidate_count: int) -> Request:
        body = {
            "model": self.model,
            "max_tokens": self.max_tokens,
            "system": self.system_prompt,
            "messages": [{"role": "user", "content": text}],
        }
        headers = {"anthropic-version": API_VERSION} | ({"X-Api-Key": self.key} if self.key else {})
        base_url = self.url.removesuffix("/messages").removesuffix("/v1")
        return Request(f"{base_url}/v1/messages", headers=headers, body=body)

    def parse_completion(self, response: Response) -> Completion:
        body = response.json
        message = str(get_by_path(body, "error.message") or "")
        if get_by_path(body, "error.details.error_code") == "enforced_spend_limit_reached":
            raise QuotaSpent(message)
        self.check_error(response, message)
        usage = body.get("usage") or {}
        return Completion(
            "".join(block["text"] for block in listed(body["content"]) if block["type"] == "text"),
            None if body["stop_reason"] == "end_turn" else body["stop_reason"],
            (sum(usage.get(key) or 0 for key in INPUT_USAGE_KEYS), usage.get("output_tokens")),
        )
