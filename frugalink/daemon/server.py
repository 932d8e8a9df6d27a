"""Start the daemon, print its URL, and shut it down gracefully on SIGTERM or SIGINT."""

import asyncio
import fcntl
import ipaddress
import logging
import resource
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web
from yarl import URL

from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.job_manager import JobManager
from frugalink.daemon.web.app import create_app
from frugalink.daemon.web.auth import load_token
from frugalink.errors import InputError, StoreError

logger = logging.getLogger("frugalink")


def run_daemon(config: DaemonConfig, host: str, port: int) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logger.setLevel(logging.INFO)
    with suppress(ValueError):  # Each active job opens the store, and the default soft limit is only 1,024 files.
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with _lock_store(config):
        shutil.rmtree(config.daemon_directory / "uploads", ignore_errors=True)
        asyncio.run(_serve_until_signal(config, host, port))


@contextmanager
def _lock_store(config: DaemonConfig) -> Iterator[None]:
    """Prevent a second daemon from running the same jobs. The OS releases the lock even after SIGKILL."""
    try:
        for directory in (config.store_directory, config.daemon_directory):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock_file = (config.daemon_directory / "lock").open("w")
    except OSError as error:
        raise StoreError(f"The store {config.store_directory} cannot be used: {error.strerror}.") from None
    with lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another daemon is serving the store {config.store_directory}.") from None
        yield


async def _serve_until_signal(config: DaemonConfig, host: str, port: int) -> None:
    shutdown_event = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, shutdown_event.set)
    token, job_manager = load_token(config.daemon_directory / "token"), JobManager(config)
    # The access log is off because reconciliation URLs contain their keys.
    runner = web.AppRunner(create_app(config, job_manager, token), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await job_manager.load_providers()
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. See --port.") from None
        job_manager.resume_active_jobs()
        address, port = runner.addresses[0][:2]
        if not ipaddress.ip_address(address).is_loopback:
            logger.warning("%s accepts unencrypted connections from other machines. Use a TLS proxy.", address)
        print(f"frugalink is serving at {URL.build(scheme='http', host=host, port=port)}/#token={token}", flush=True)
        await shutdown_event.wait()
        logger.info("Shutting down after the in-flight requests complete.")
    finally:
        await job_manager.drain_jobs()
        await runner.cleanup()
