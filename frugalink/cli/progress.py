"""Progress on standard error: the stages of a job, and the compilation of kernels."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

lazy from rich.console import Console
lazy from rich.status import Status
lazy from rich.text import Text

lazy from frugalink.engine.summary import Progress

LOG_INTERVAL_SECONDS = 10


@contextmanager
def display_job_progress(first_stage: str = "starting") -> Iterator[Callable[[Progress], None]]:
    """Yield a progress callback that updates a status line on a terminal, and otherwise logs occasional lines."""
    if sys.stderr.isatty():
        with _get_console().status(first_stage) as status:
            yield lambda progress: status.update(Text(_format_progress(progress)))
        return
    last_log_time = time.monotonic()

    def log_progress(progress: Progress) -> None:
        nonlocal last_log_time
        if progress.waiting_until or time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            print(_format_progress(progress), file=sys.stderr, flush=True)

    yield log_progress


def display_compilation_progress() -> None:
    """Show a status line whenever this process compiles a kernel, if standard error is a terminal."""
    if sys.stderr.isatty():
        logger = logging.getLogger("frugalink.jit")
        logger.setLevel(logging.DEBUG)
        logger.addHandler(_CompilationStatus())


def show_cursor() -> None:
    """Show the cursor that a status line hides, before a signal ends the process without cleanup."""
    if sys.stderr.isatty():
        _get_console().show_cursor()


class _CompilationStatus(logging.Handler):
    """Display the records of `frugalink.jit`. numba compiles on one thread at a time, so they are nested."""

    def __init__(self) -> None:
        super().__init__()
        self._depth = self._compiled_count = 0
        self._status: Status

    def emit(self, record: logging.LogRecord) -> None:
        is_start = vars(record)["is_start"]
        self._compiled_count += not is_start
        text = f"compiling kernels for later runs too: {self._compiled_count} done"
        if self._depth == 0:
            self._status = _get_console().status(text)
            self._status.start()
        self._status.update(text)
        self._depth += 1 if is_start else -1
        if self._depth == 0:
            self._status.stop()


@cache
def _get_console() -> Console:
    """Return the one console, on which simultaneous status lines stack."""
    return Console(stderr=True)


def _format_progress(progress: Progress) -> str:
    line = progress.stage
    if progress.waiting_until:
        line += f" until {progress.waiting_until.astimezone():%Y-%m-%d %H:%M %Z}"
    if progress.spent or progress.cache_hits:
        budget = "" if progress.budget is None else f" of {progress.budget:,.10g}"
        line += f": spent {progress.spent:,.10g}{budget}, {progress.cache_hits:,} cache hits"
    return line + ("" if progress.in_doubt is None else f", {progress.in_doubt:,} pairs in doubt")
