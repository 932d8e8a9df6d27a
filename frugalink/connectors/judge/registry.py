"""Resolve a spec such as `openai:MODEL`, or a function, to a judge connector."""

from collections.abc import Callable
from typing import Any

from frugalink.connectors.factories import FactoryTable
from frugalink.connectors.judge.base import JudgeConnector
lazy from frugalink.connectors.judge.function import JudgeFunction

JUDGE_FACTORIES = FactoryTable("judge", frozendict(anthropic="anthropic:AnthropicJudge", openai="openai:OpenAiJudge"))


def open_judge(spec: str | Callable[..., Any], **settings: Any) -> JudgeConnector:
    """Create a judge connector. No request is sent.

    Args:
        spec: `KIND:MODEL` or `KIND:MODEL@URL`, or a sync or async function from two records to a verdict.
        **settings: Keyword arguments for the connector.

    Returns:
        The connector, which the caller must close.

    Raises:
        InputError: If `spec` or `settings` is invalid.
    """
    return JudgeFunction(spec) if callable(spec) else JUDGE_FACTORIES.open_connector(spec, settings)
