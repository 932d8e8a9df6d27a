"""Typed RPC from the server to its worker process. Messages are pickled over a private socket pair."""

import asyncio
import logging
import pickle
import socket
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.errors import WorkerDiedError
from frugalink.daemon.schemas import AnswerChange, Job, JobChanges, JsonObject, Upload

logger = logging.getLogger("frugalink")
type ProgressCallback = Callable[[JobChanges], None]


class AnswerEdit(NamedTuple):
    previous_answers: list[AnswerChange]  # Applying these reverts the edit.
    job_changes: JobChanges


class WorkerApi(Protocol):
    """The RPC methods. `WorkerService` implements them; the server does not import it, nor the engine behind it."""

    async def check_providers(self) -> None: ...
    async def list_providers(self) -> list[JsonObject]: ...
    async def drain_requests(self) -> None: ...
    async def preview_upload(self, upload: Upload, /) -> JsonObject: ...
    async def create_job(self, job: Job, uploads: Mapping[str, Upload], should_start: bool, /) -> JobChanges: ...
    async def add_records(self, job: Job, uploads: Mapping[str, Upload], /) -> JobChanges: ...
    async def snapshot_answers(self, job: Job, /) -> JobChanges: ...
    async def run_job(self, job: Job, /) -> JobChanges: ...
    async def refresh_summary(self, job: Job, /) -> None: ...
    async def evict_job(self, job: Job, /) -> None: ...
    async def describe_fields(self, job: Job, /) -> JsonObject: ...
    async def forecast_spend(self, job: Job, /) -> JsonObject: ...
    async def get_output_path(self, job: Job, file_name: str, /) -> Path: ...
    async def get_review_pairs(self, job: Job, strategy: str, pair_count: int, /) -> list[JsonObject]: ...
    async def explain_pair(self, job: Job, left_id: str, right_id: str, /) -> JsonObject: ...
    async def list_results(self, job: Job, view: str, text: str, order: str, rows: slice, /) -> JsonObject: ...
    async def list_records(self, job: Job, side: str, text: str, rows: slice, /) -> JsonObject: ...
    async def describe_record(self, job: Job, side: str, record_id: str, included_id: str | None, /) -> JsonObject: ...
    async def list_answers(self, job: Job, text: str, rows: slice, /) -> JsonObject: ...
    async def change_answers(self, job: Job, changes: list[AnswerChange], /) -> AnswerEdit: ...
    async def undo_answer(self, job: Job, /) -> AnswerEdit: ...
    async def regroup_records(self, job: Job, action: str, record_ids: list[str], /) -> AnswerEdit: ...
    async def list_reconciliation_properties(self, job: Job, /) -> list[str]: ...
    async def get_reconciliation_spend(self, job: Job, /) -> float: ...
    async def reconcile_queries(self, job: Job, queries: dict[str, JsonObject], may_spend: bool, /) -> JsonObject: ...


def send_message(writer: asyncio.StreamWriter, *message: Any) -> None:
    data = pickle.dumps(message)
    writer.write(len(data).to_bytes(8) + data)


async def read_messages(reader: asyncio.StreamReader) -> AsyncIterator[tuple[Any, ...]]:
    """Yield messages until the peer closes the connection."""
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            yield pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(8))))


class _RpcProxy:
    def __init__(self, call_method: Callable[..., Any]) -> None:
        self._call_method = call_method

    def __getattr__(self, method_name: str) -> Callable[..., Any]:
        return partial(self._call_method, method_name)


class _PendingCall(NamedTuple):
    response: asyncio.Future[Any]
    job: Job | None
    on_progress: ProgressCallback | None


class WorkerClient:
    """Starts the worker process at the first call, and restarts it after it has died.

    `on_job_progress` gets the progress events of the calls through `proxy`.
    """

    def __init__(self, config: DaemonConfig, on_job_progress: Callable[[Job, JobChanges], None]) -> None:
        self._config, self._call_ids, self._start_lock = config, count(), asyncio.Lock()
        self._on_job_progress, self._is_closed = on_job_progress, False
        self._pending_calls: dict[int, _PendingCall] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._reader_task: asyncio.Task[None] | None = None
        self.start_count, self.proxy = 0, self.create_proxy()

    def create_proxy(self, on_progress: ProgressCallback | None = None) -> WorkerApi:
        """Return a proxy whose calls run in the worker and pass their progress events to `on_progress`."""
        return cast(WorkerApi, _RpcProxy(partial(self._call_method, on_progress)))

    async def close(self) -> None:
        self._is_closed = True
        if self._writer and self._reader_task:
            await self.proxy.drain_requests()
            self._writer.close()
            await self._reader_task

    async def _call_method(self, on_progress: ProgressCallback | None, method_name: str, *arguments: Any) -> Any:
        """If cancelled, cancel the call in the worker and wait for it to finish."""
        writer = await self._get_writer()
        call_id, response = next(self._call_ids), asyncio.get_running_loop().create_future()
        job = next((argument for argument in arguments if isinstance(argument, Job)), None)
        self._pending_calls[call_id] = _PendingCall(response, job, on_progress)
        send_message(writer, call_id, method_name, arguments)
        try:
            value = await asyncio.shield(response)
        except asyncio.CancelledError:
            if not response.done():
                send_message(writer, call_id, None, ())
                await asyncio.wait([response])
            raise
        if isinstance(value, Exception):
            raise value
        return value

    async def _get_writer(self) -> asyncio.StreamWriter:
        async with self._start_lock:
            if self._writer is None:
                server_socket, worker_socket = socket.socketpair()
                with worker_socket:
                    process = await asyncio.create_subprocess_exec(
                        *(sys.executable, "-P", "-m", "frugalink.daemon.worker", str(worker_socket.fileno())),
                        pass_fds=[worker_socket.fileno()],
                        stdin=asyncio.subprocess.DEVNULL,
                        process_group=0,  # Ctrl-C must reach only the server, which then drains the worker.
                    )
                reader, self._writer = await asyncio.open_connection(sock=server_socket)
                send_message(self._writer, self._config)
                self._reader_task = asyncio.create_task(self._read_responses(reader, self._writer, process))
                self.start_count += 1
            return self._writer

    async def _read_responses(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, process: asyncio.subprocess.Process
    ) -> None:
        has_responded = False
        async for call_id, is_final, value in read_messages(reader):
            has_responded = True
            if is_final:
                self._pending_calls.pop(call_id).response.set_result(value)
            elif (call := self._pending_calls.get(call_id)) and call.job:
                (call.on_progress or partial(self._on_job_progress, call.job))(value)
        writer.close()
        self._writer, failed_calls, self._pending_calls = None, self._pending_calls.values(), {}
        # A run, which is the only call with its own callback, computes nothing while its job is waiting.
        busy_calls = (call for call in failed_calls if call.job and not (call.on_progress and call.job.waiting_until))
        busy_job_ids = {call.job.id for call in busy_calls if call.job}
        for call in failed_calls:
            call.response.set_result(WorkerDiedError(busy_job_ids))
        if exit_status := await process.wait():
            logger.warning("The worker process exited with status %s.", exit_status)
        # A worker that fails at start-up is retried only by the next call.
        if (has_responded or exit_status < 0) and not self._is_closed:
            await self._get_writer()
