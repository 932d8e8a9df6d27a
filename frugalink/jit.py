"""numba decorators. Every kernel is cached on disk and releases the GIL."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event

from frugalink.kernel_cache import KernelCache

logger = logging.getLogger(__name__)


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` at its first call, with further `options` for `numba.njit`."""
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    with suppress(OSError):  # An application that is bundled without source files has no cache.
        dispatcher._cache = KernelCache(function, options)
    return cast(Function, dispatcher)


def non_allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile, without reference counting, a `function` that neither allocates nor returns an array.

    Reference counting dominates the run time of a small, frequently called kernel with many array arguments.
    """
    return kernel(function, _nrt=False)


class _CompilationLogger(event.Listener):
    """Log the start and the end of each kernel's compilation. A callee is compiled within its caller's."""

    def on_start(self, compilation: event.Event) -> None:
        self._log_event(compilation, "Compiling %s")

    def on_end(self, compilation: event.Event) -> None:
        self._log_event(compilation, "Finished compiling %s")

    def _log_event(self, compilation: event.Event, message: str) -> None:
        dispatcher = compilation.data["dispatcher"]
        if isinstance(dispatcher._cache, KernelCache):
            logger.debug(message, dispatcher.__name__, extra={"is_start": compilation.is_start})


event.register("numba:compile", _CompilationLogger())
