"""Name and call a user's Python function that acts as a register or a judge."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from frugalink.connectors.base import Capabilities
from frugalink.connectors.json_settings import hash_settings


class FunctionConnector:
    """The base class of connectors that call a sync or async function.

    Results are stored under the function's name. A sync function runs in a worker thread, one call at a time,
    so it need not be thread-safe.
    """

    def __init__(self, kind: str, function: Callable[..., Any]) -> None:
        self._function = function
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self.name = f"{kind}:{get_function_name(function)}"
        self.capabilities = Capabilities(concurrency=8 if self._is_async else 1)

    async def call_function(self, *arguments: Any) -> Any:
        """Return the function's value. Its exceptions propagate, and the scheduler retries network errors."""
        call = partial(self._function, *arguments)
        value = call() if self._is_async else await asyncio.to_thread(call)
        return await value if inspect.isawaitable(value) else value

    def prepare(self) -> None:
        """A function needs no preparation."""

    async def close(self) -> None:
        """A function holds no resources."""


def get_function_name(function: Callable[..., Any]) -> str:
    """Return a name that is stable between runs, and that distinguishes lambdas, closures and partial applications."""
    if isinstance(function, partial):
        arguments = [*function.args, *(value for _, value in sorted(function.keywords.items()))]
        return f"{get_function_name(function.func)}#{hash_settings(_select_settings(arguments))}"
    name = getattr(function, "__qualname__", type(function).__qualname__)
    if "<" not in name or not inspect.isfunction(function):
        return name
    variables = [*inspect.getclosurevars(function).nonlocals.values(), *(function.__defaults__ or ())]
    identity = [name, _describe_constant(function.__code__), _select_settings(variables)]
    return f"{function.__name__.strip('<>')}#{hash_settings(identity)}"


def _select_settings(values: list[Any]) -> list[Any]:
    """Keep the values that configure a function. Integers and containers are often counters and logs of its calls."""
    return [value for value in values if isinstance(value, str | float | bool)]


def _describe_constant(value: Any) -> Any:
    """Return a JSON description that depends on neither memory addresses, line numbers nor the hash seed."""
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, value.co_freevars, list(map(_describe_constant, value.co_consts))]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
