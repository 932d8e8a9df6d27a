"""Start-up time: a small `link` beside the bare imports, and the first `demo` after installing beside the second.

    python benchmarks/startup.py DATA_DIRECTORY [--source URL_OR_PATH]

DATA_DIRECTORY holds left.csv and right.csv. The source (by default this checkout) is installed into a new virtual
environment, as a user would install it, and every command runs there.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import venv
from pathlib import Path

LINK_TARGET, DEMO_TARGET = 2, 3


def time_command(command, directory):
    """Return the wall-clock seconds and the CPU seconds of `command`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA_"))}
    start, start_cpu = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, cwd=directory, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, sum(os.times()[2:4]) - start_cpu


def print_ratio(title, times, baseline_times, target=None):
    (seconds, cpu_seconds), (baseline, cpu_baseline) = (
        map(statistics.median, zip(*each, strict=True)) for each in (times, baseline_times)
    )
    ratios = f"{seconds / baseline:7.2f}{cpu_seconds / cpu_baseline:11.2f}{target or '':>8}"
    print(f"{title:56}{seconds:7.2f} s{baseline:8.2f} s{ratios}", flush=True)


def measure_startup(data_directory, source, repetitions, directory):
    venv.create(directory / "venv", with_pip=True)
    python, frugalink = (directory / "venv" / "bin" / name for name in ("python", "frugalink"))
    install_seconds, _ = time_command([python, "-m", "pip", "install", "--quiet", source], directory)
    print(f"Installing took {install_seconds:.0f} s.\n{'':56}{'time':>9}{'beside':>10}  ratio  CPU ratio  target")

    def compare_first_run(title, command, target=None):
        print_ratio(title, [time_command(command, directory)], [time_command(command, directory)], target)

    demo = [frugalink, "demo"]
    link = [frugalink, "link", data_directory / "left.csv", data_directory / "right.csv", "--out=links.csv"]
    compare_first_run("first demo, beside the second", demo, DEMO_TARGET)
    compare_first_run("first link, beside the second", link)
    commands = link, [python, "-c", "import numpy, polars, numba"]
    rounds = [[time_command(command, directory) for command in commands] for _ in range(repetitions)]
    print_ratio("link, beside importing numpy, polars and numba", *zip(*rounds, strict=True), LINK_TARGET)
    shutil.rmtree(next(directory.glob("venv/lib/*/site-packages/frugalink/.kernel_cache")))
    compare_first_run("first demo without compiled kernels, beside the second", demo, DEMO_TARGET)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--source", default=str(Path(__file__).resolve().parent.parent), help="absolute path or URL")
    parser.add_argument("--repetitions", type=int, default=15)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        measure_startup(arguments.data_directory.resolve(), arguments.source, arguments.repetitions, Path(directory))
