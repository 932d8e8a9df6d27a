"""A Python function as a judge."""

import json
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from frugalink.connectors.function import FunctionConnector
from frugalink.connectors.judge.base import JudgeQuery, JudgeResult
from frugalink.errors import InputError


class JudgeFunction(FunctionConnector):
    """Calls a function of two records that returns a bool, a probability, or None if it is unsure."""

    system_prompt = None

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__("judge", function)
        self.capabilities = replace(self.capabilities, page_size=1)

    def render_query(self, query: JudgeQuery) -> str:
        return json.dumps([dict(query.record), *map(dict, query.candidates)], ensure_ascii=False)

    def get_max_cost(self, query: JudgeQuery) -> None:
        return None

    async def judge_candidates(self, query: JudgeQuery) -> JudgeResult:
        (candidate,) = query.candidates
        value = await self.call_function(dict(query.record), dict(candidate))
        if value is None:
            return JudgeResult((0.5,))
        if not isinstance(value, Real | np.bool_) or not 0 <= float(value) <= 1:
            raise InputError(f"{self.name} returned {value!r:.80}, expected a bool or a probability from 0 to 1.")
        return JudgeResult((float(value),))
