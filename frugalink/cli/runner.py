"""Run a job in a terminal: progress, signals, the summary and the exit status."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from frugalink.cli.progress import display_job_progress, show_cursor
from frugalink.sanitization import sanitize_text
lazy from frugalink.engine.config import Stop
lazy from frugalink.engine.summary import Summary

EXIT_TEMPORARY_FAILURE = 75  # EX_TEMPFAIL


def run_job(function: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """Run a function of the API, and show its summary."""
    stop, as_json = Stop(), options.pop("as_json")
    with _stop_on_signals(stop) as signals, display_job_progress() as progress:
        summary: Summary = function(*arguments, **options, progress=progress, stop=stop).summary
    click.echo(sanitize_text(str(summary)), err=as_json)
    if as_json:
        click.echo(json.dumps(summary.to_json(), indent=2))
    if signals:
        raise click.exceptions.Exit(128 + signals[0])
    if summary.spending and summary.spending.ending == "quota":
        raise click.exceptions.Exit(EXIT_TEMPORARY_FAILURE)


@contextmanager
def _stop_on_signals(stop: Stop) -> Iterator[list[int]]:
    received: list[int] = []

    def handle_signal(signal_number: int, frame: object) -> None:
        received.append(signal_number)
        show_cursor()
        signal.signal(signal_number, signal.SIG_DFL)  # A second one ends the process at once.
        if stop.callback is None:  # Nothing is in flight, and outputs are never left half written.
            signal.raise_signal(signal_number)
        print("\nFinishing the requests in flight, then writing the results so far.", file=sys.stderr)
        stop()

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
