"""The time of each feature through Python, the command line and the daemon, on simulated people.

    python benchmarks/interfaces.py [--sizes 300 200000]

Python's times exclude imports. The daemon's include the upload and the download, and exclude its start. Explaining
a pair reuses the finished job in Python and in the daemon, whereas the command runs the job again.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import polars as pl
import psutil
from synthetic_people import write_people

import frugalink

sys.path.append(str(Path(__file__).parent.parent))
from tests.servers.daemon import Daemon

INTERFACES = ("Python", "command", "daemon")


def run_command(subcommand, *arguments, **options):
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [Path(sys.executable).with_name("frugalink"), subcommand, *arguments, *flags]
    subprocess.run(command, check=True, capture_output=True)


def iterate_features(directory, record_count, client):
    """Yield each feature's title and a function for each interface, or None. Call them before the next iteration."""
    write_people(directory, record_count, seed=record_count)
    records, matches, model = directory / "records.csv", directory / "matches.csv", directory / "model.json"
    left, right, added, output = (directory / f"{name}.csv" for name in ("left", "right", "added", "output"))
    table = pl.read_csv(records, infer_schema=False)
    table[::2].write_csv(left)
    table[1::2].write_csv(right)
    table[::100].with_columns(id="new-" + pl.col("id")).write_csv(added)

    def download_output(job, name="clusters.csv"):
        job = client.wait_for_job(job["id"])
        assert job["state"] == "done", job
        client.download(job["id"], name)

    def create_local_calls(subcommand, *inputs, **options):
        return (
            partial(getattr(frugalink, subcommand), *inputs, **options, store=directory / "python-store"),
            partial(run_command, subcommand, *inputs, **options, store=directory / "command-store"),
        )

    def create_job_calls(*inputs, **options):
        subcommand, output_name = ("link", "links.csv") if len(inputs) == 2 else ("dedupe", "clusters.csv")
        local_calls = create_local_calls(subcommand, *inputs, **options, out=output)
        return *local_calls, lambda: download_output(client.submit(*inputs, **options), output_name)

    yield "train", *create_local_calls("train", records, matches=matches, model=model), None
    yield "link, no labels", *create_job_calls(left, right)
    yield "link, 50 requests", *create_job_calls(left, right, search="mock", budget=50)
    yield "dedupe, no labels", *create_job_calls(records)
    yield "dedupe with a model", *create_job_calls(records, model=model)
    job_id, pair = client.list_jobs()[0]["id"], pl.read_csv(matches, infer_schema=False).row(0)
    result = frugalink.dedupe(records, model=model, index=directory / "python-index")
    run_command("dedupe", records, model=model, index=directory / "command-index")
    pair_query = urlencode({"left_id": pair[0], "right_id": pair[1]})
    yield (
        "explain a pair",
        lambda: str(result.explain(*pair)),
        partial(run_command, "explain", records, "--pair", *pair, model=model),
        partial(client.send_request, "GET", f"/jobs/{job_id}/explanation?{pair_query}"),
    )
    yield (
        "evaluate",
        partial(frugalink.evaluate, output, matches),
        partial(run_command, "evaluate", output, matches=matches),
        None,
    )

    def add_in_python():
        (index := frugalink.JobIndex(directory / "python-index")).add(added)
        index.clusters.write_csv(output)

    yield (
        "add 1% more records",
        add_in_python,
        partial(run_command, "add", directory / "command-index", added, out=output),
        lambda: download_output(client.add_records(job_id, added)),
    )


def get_cpu_seconds():
    """Return the CPU time of this process and of all its descendants."""
    return sum(sum(process.cpu_times()[:4]) for process in (psutil.Process(), *psutil.Process().children(True)))


def time_call(function):
    """Call `function`, and return a table cell with its wall-clock and CPU seconds."""
    start_cpu, start = get_cpu_seconds(), time.perf_counter()
    function()
    return f"{time.perf_counter() - start:.2f} ({get_cpu_seconds() - start_cpu:.2f})"


def time_features(directory, record_count, client):
    """Return a table row for each feature."""
    return [
        f"{title:24}" + "".join(f"{time_call(function) if function else '':>16}" for function in functions)
        for title, *functions in iterate_features(directory, record_count, client)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 200_000])
    record_counts = parser.parse_args().sizes
    print("Wall-clock seconds (CPU seconds)")
    with tempfile.TemporaryDirectory() as directory, Daemon(Path(directory), "--search", "mock") as daemon:
        time_features(Path(directory, "warm-up"), 200, daemon.client)
        for record_count in record_counts:
            print(f"\n{f'{record_count:,} records':24}" + "".join(f"{name:>16}" for name in INTERFACES))
            print(*time_features(Path(directory, str(record_count)), record_count, daemon.client), sep="\n", flush=True)
