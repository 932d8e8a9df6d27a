"""OpenAI-compatible chat completions: OpenAI, llama.cpp, Ollama and vLLM."""

from typing import Any
from urllib.parse import urlsplit

from frugalink.connectors.errors import QuotaSpent, Throttled
from frugalink.connectors.http import Request, Response
from frugalink.connectors.judge.chat import ChatJudge, Completion
from frugalink.connectors.judge.prompt import build_response_schema


class OpenAiJudge(ChatJudge):
    """The URL is the API's base, such as http://localhost:11434/v1. Without a path, /v1 is assumed."""

    kind = "openai"
    default_url = "https://api.openai.com/v1"
    default_key_env = "OPENAI_API_KEY"

    def build_request(self, text: str, candidate_count: int) -> Request:
        schema = {"name": "verdicts", "strict": True, "schema": build_response_schema(candidate_count)}
        body: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "system", "content": self.system_prompt}, {"role": "user", "content": text}],
            "response_format": {"type": "json_schema", "json_schema": schema},
        }
        # OpenAI's reasoning models refuse max_tokens and temperature. Ollama ignores max_completion_tokens.
        if self.is_vendor_url:
            body["max_completion_tokens"] = self.max_tokens
        else:
            body |= {"max_tokens": self.max_tokens, "temperature": 0}
        base_url = self.url.removesuffix("/chat/completions") if urlsplit(self.url).path else f"{self.url}/v1"
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return Request(f"{base_url}/chat/completions", headers=headers, body=body)

    def parse_completion(self, response: Response) -> Completion:
        body = response.json if isinstance(response.json, dict) else {}
        error = body.get("error") or body.get("message") or ""
        if isinstance(error, dict):
            if "insufficient_quota" in (error.get("type"), error.get("code")):
                raise QuotaSpent(str(error.get("message")))
            error = f"{error.get('message')} ({error.get('code') or error.get('type')})"
        if response.status == 429 and (milliseconds := response.parse_numeric_header("retry-after-ms")):
            raise Throttled(f"HTTP 429: {error}", milliseconds[0] / 1000)
        self.check_error(response, str(error))
        choice, usage = body["choices"][0], body.get("usage") or {}
        stop_reason = "refusal" if choice["message"].get("refusal") else choice.get("finish_reason")
        return Completion(
            choice["message"].get("content") or "",
            None if stop_reason == "stop" else stop_reason,
            (usage.get("prompt_tokens"), usage.get("completion_tokens")),
        )
