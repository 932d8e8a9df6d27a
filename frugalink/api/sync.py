"""Blocking forms of the async functions, for scripts and notebooks."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any

from frugalink.api.linkage import dedupe_async, link_async
from frugalink.api.training import train_async


def make_blocking[**P, T](function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(function)
    def run_to_completion(*arguments: P.args, **options: P.kwargs) -> T:
        # On a separate thread, because a notebook's thread already runs an event loop.
        with ThreadPoolExecutor(1) as executor:
            runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            loop = runner.get_loop()
            task = loop.create_task(function(*arguments, **options))
            try:
                return executor.submit(loop.run_until_complete, task).result()
            finally:  # After an interrupt, the cancelled job still stores the responses in flight.
                loop.call_soon_threadsafe(task.cancel)
                executor.submit(runner.close)

    run_to_completion.__name__ = run_to_completion.__qualname__ = function.__name__.removesuffix("_async")
    run_to_completion.__module__ = __name__
    return run_to_completion


train = make_blocking(train_async)
link = make_blocking(link_async)
dedupe = make_blocking(dedupe_async)
