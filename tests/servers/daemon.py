"""`frugalink serve` in a subprocess, as a user runs it."""

import subprocess
import sys
import time
from pathlib import Path

from frugalink.daemon.client import Client


class Daemon:
    """A context manager. `directory` holds the daemon's store, its log and any frugalink.toml."""

    def __init__(self, directory, *options, env=None):
        self.directory, self.options, self.env = Path(directory), options, env
        self.store_directory, self.log_path = self.directory / "store", self.directory / "daemon.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    def build_command(self):
        script = "from frugalink.cli import main; main()"
        return [sys.executable, "-c", script, "serve", "--port", "0", "--store", self.store_directory, *self.options]

    def start(self):
        with self.log_path.open("a") as log_file:
            self.process = subprocess.Popen(
                self.build_command(),
                cwd=self.directory,
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=log_file,
                text=True,
            )
        with self.process.stdout as stdout:
            line = stdout.readline()
        assert "#token=" in line, self.log_path.read_text()
        self.url = line.split()[-1]
        self.client = Client(self.url)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(60)


def wait_until(predicate, timeout_seconds=120):
    """Poll `predicate` and return its first truthy value. The timeout includes JIT compilation."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"predicate was false for timeout_seconds={timeout_seconds}"
        time.sleep(0.02)
    return value
