"""The RPC server loop: run each call as a task until the daemon's server process disconnects."""

import asyncio
import logging
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from frugalink.daemon.errors import ApiError
from frugalink.daemon.rpc import WorkerApi, read_messages, send_message
from frugalink.daemon.worker.progress import PROGRESS_CALLBACK
from frugalink.daemon.worker.providers import ProviderCatalog
from frugalink.daemon.worker.service import WorkerService
from frugalink.errors import FrugalinkError

THREAD_COUNT = 16  # Enough that long scoring stages leave threads for the short steps of other jobs.


async def serve_calls(socket_descriptor: int) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREAD_COUNT))
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=socket_descriptor))
    messages = read_messages(reader)
    (config,) = await anext(messages)
    catalog = ProviderCatalog(config)
    service: WorkerApi = WorkerService(config, catalog)
    loading_task = asyncio.create_task(catalog.load_providers())
    tasks: dict[int, asyncio.Task[Any]] = {}

    async def execute_call(call_id: int, method_name: str, arguments: tuple[Any, ...]) -> Any:
        PROGRESS_CALLBACK.set(partial(send_message, writer, call_id, False))
        try:
            await asyncio.shield(loading_task)
            return await getattr(service, method_name)(*arguments)
        except FrugalinkError as error:
            return error
        except Exception as error:
            logging.exception("%s failed.", method_name)
            return ApiError(500, f"Unexpected {type(error).__name__} in {method_name}. See the daemon's log.")

    def send_response(call_id: int, task: asyncio.Task[Any]) -> None:
        del tasks[call_id]
        send_message(writer, call_id, True, None if task.cancelled() else task.result())

    async for call_id, method_name, arguments in messages:
        if method_name:
            tasks[call_id] = asyncio.create_task(execute_call(call_id, method_name, arguments))
            tasks[call_id].add_done_callback(partial(send_response, call_id))
        elif call_id in tasks:  # A message without a method cancels the call.
            tasks[call_id].cancel()
    # Scoring threads cannot be interrupted and need not be joined, as all durable state is on disk.
    # If the server was killed, this process must also stop spending immediately.
    os._exit(0)


if __name__ == "__main__":
    # A service manager signals every process, but only the server may shut the worker down.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logging.basicConfig(format="%(asctime)s %(message)s")
    asyncio.run(serve_calls(int(sys.argv[1])))
