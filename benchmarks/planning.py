"""The planner's time overhead with a rate-limited provider, and its peak memory on large datasets.

python benchmarks/planning.py SHARED [--records 20000]
"""

import argparse
import random
import resource
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import frugalink
from frugalink.connectors.mock import Mock

RATE, LATENCY_SECONDS, BUDGET = 20, 0.1, 400


def measure_overhead(shared_directory: Path) -> None:
    task_directory = shared_directory / "data/species"
    command = [sys.executable, "-u", shared_directory / "tools/wiki_server.py", task_directory / "corpus.jsonl.gz"]
    servers = [
        subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True)
        for flags in ([], ["--latency", str(LATENCY_SECONDS)])
    ]
    try:
        fast_spec, slow_spec = (server.stdout.readline().strip() for server in servers)
        train_paths, test_paths = (
            [task_directory / split / f"{side}.csv" for side in ("left", "right")] for split in ("train", "test")
        )
        with tempfile.TemporaryDirectory() as store_directory:
            options = {"search": fast_spec, "rate": 1000, "store": store_directory}
            matches_path = task_directory / "train/matches.csv"
            model = frugalink.train(*train_paths, matches=matches_path, budget=6000, **options).model
            frugalink.link(*test_paths, model=model, budget=8, **options)  # Loads the kernels.
            stage_start_times = {}

            def record_stage(progress):
                stage_start_times.setdefault(progress.stage, time.perf_counter())

            options |= {"search": slow_spec, "rate": RATE}
            result = frugalink.link(*test_paths, model=model, budget=BUDGET, progress=record_stage, **options)
    finally:
        for server in servers:
            server.kill()
    request_count = result.summary.spending.requests
    elapsed_seconds = stage_start_times["writing"] - stage_start_times["buying evidence"]
    print(
        f"{request_count} requests at {RATE} per second need {request_count / RATE:.1f} s. "
        f"Acquisition took {elapsed_seconds:.1f} s: {elapsed_seconds * RATE / request_count - 1:+.1%}."
    )


def measure_lookup_overhead(shared_directory: Path) -> None:
    """Also print the process's CPU time, which bounds the overhead on a machine that is busy with other work."""
    task_directory, times = shared_directory / "data/ror", {}
    command = [
        sys.executable,
        "-u",
        shared_directory / "tools/register_server.py",
        task_directory / "register.jsonl.gz",
    ]
    server = subprocess.Popen([*command, "--latency", str(LATENCY_SECONDS)], stdout=subprocess.PIPE, text=True)

    def record_stage(progress):
        times.setdefault(progress.stage, (time.perf_counter(), time.process_time()))

    try:
        with tempfile.TemporaryDirectory() as store_directory:
            options = {"lookup": server.stdout.readline().strip(), "rate": RATE, "store": store_directory}
            paths = [task_directory / "test" / f"{side}.csv" for side in ("left", "right")]
            result = frugalink.link(*paths, budget=BUDGET, progress=record_stage, **options)
    finally:
        server.kill()
    needed_seconds = result.summary.spending.requests / RATE
    elapsed, cpu = (end - start for start, end in zip(times["buying evidence"], times["writing"], strict=True))
    print(f"Look-ups need {needed_seconds:.1f} s. Acquisition took {elapsed:.1f} s, and {cpu:.1f} s of CPU time.")


def measure_memory(record_count: int) -> None:
    """Link simulated aliases, of which half are initials and half are unrelated words."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 9))) for _ in range(record_count)]
    names = sorted({" ".join(rng.sample(words, rng.randint(3, 5))) for _ in range(record_count)})
    aliases = [
        (words[index] + "ia" if index % 2 else "".join(word[0] for word in name.split()).upper(), name)
        for index, name in enumerate(names)
    ]
    connector, start = Mock(aliases), time.perf_counter()
    with tempfile.TemporaryDirectory() as store_directory:
        left, right = zip(*aliases, strict=True)
        summary = frugalink.link(left, right, search=connector, budget=1000, store=store_directory).summary
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{record_count:,} x {record_count:,} simulated names: {summary.candidates:,} candidate pairs, "
        f"{summary.spending.requests:,} requests, {time.perf_counter() - start:.0f} s, {peak_gb:.2f} GB peak memory."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--records", type=int, default=20_000)
    arguments = parser.parse_args()
    measure_memory(arguments.records)
    measure_overhead(arguments.shared)
    measure_lookup_overhead(arguments.shared)
