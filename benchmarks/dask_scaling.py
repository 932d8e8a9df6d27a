"""Deduplicate simulated people on one machine and on a Dask cluster of two worker processes on loopback.

    python benchmarks/dask_scaling.py --records 1000000

Prints the CPU time of both, with a model and without one, whether the clusters are equal, and the unit costs.
The cluster's time is that of the workers, the scheduler and the coordinator. Finally, a worker is killed midway.
"""

import argparse
import os
import signal
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import polars as pl
from distributed import Client, LocalCluster, get_task_stream
from synthetic_people import write_people

import frugalink
from frugalink.records import dask_cluster

TRAINING_RECORD_COUNT, WARM_UP_RECORD_COUNT, PART_SIZE = 50_000, 100_000, 50_000


def write_parts(directory, records):
    directory.mkdir()
    for index, part in enumerate(records.iter_slices(PART_SIZE)):
        part.write_parquet(directory / f"{index}.parquet")
    return directory


def get_cpu_seconds(client):
    """Return the CPU time of the workers, of the scheduler, which is a thread, and of the rest of this process."""
    scheduler_seconds = client.run_on_scheduler(time.thread_time)
    return Counter(
        workers=sum(client.run(time.process_time).values()),
        scheduler=scheduler_seconds,
        coordinator=time.process_time() - scheduler_seconds,
    )


def get_transferred_bytes(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def compare_runs(label, client, parts, model):
    """Print the CPU time of a local run and of a cluster run. Return the clusters, and the latter's elapsed time."""
    start = get_cpu_seconds(client)
    expected = frugalink.dedupe(parts, model=model).clusters
    middle, start_bytes, start_time = get_cpu_seconds(client), get_transferred_bytes(client), time.perf_counter()
    with get_task_stream(client) as stream:
        result = frugalink.dedupe(parts, model=model, scheduler=client.scheduler.address)
        clusters, elapsed_seconds = result.clusters, time.perf_counter() - start_time
        seconds = get_cpu_seconds(client) - middle
    local_seconds, count = (middle - start)["coordinator"], len(clusters)
    print(f"{label}: one machine {local_seconds:.1f} CPU s, cluster {seconds.total():.1f} CPU s")
    print(f"  ratio {seconds.total() / local_seconds:.2f}, equal clusters: {clusters.equals(expected)}")
    print("  CPU microseconds per record:", format_unit_costs(seconds, count))
    print("  elapsed microseconds per record:", format_unit_costs(sum_task_seconds(stream.data), count))
    print(f"  {(get_transferred_bytes(client) - start_bytes) / count:.0f} bytes per record between the workers")
    print(f"  {len(result.state.problem.candidates) / count:.1f} pairs per record on the coordinator")
    print(f"  {len(stream.data)} tasks, {seconds['scheduler'] / len(stream.data) * 1e3:.1f} ms of the scheduler each")
    return expected, elapsed_seconds


def sum_task_seconds(tasks):
    seconds = Counter()
    for task in tasks:
        spans = [span for span in task["startstops"] if span["action"] == "compute"]
        seconds[task["key"].partition("-")[0]] += sum(span["stop"] - span["start"] for span in spans)
    return seconds


def format_unit_costs(seconds, record_count):
    return ", ".join(f"{name} {total / record_count * 1e6:.1f}" for name, total in seconds.most_common(8))


def kill_worker_midway(client, parts, model, expected, elapsed_seconds):
    worker_pid = min(client.run(os.getpid).values())
    kill_timer = threading.Timer(elapsed_seconds / 2, os.kill, (worker_pid, signal.SIGKILL))
    kill_timer.start()
    clusters = frugalink.dedupe(parts, model=model, scheduler=client.scheduler.address).clusters
    kill_timer.cancel()
    outcome = "survived" if worker_pid in client.run(os.getpid).values() else "was killed midway"
    print(f"a worker {outcome}, equal clusters: {clusters.equals(expected)}")


def main(directory, record_count):
    train, test = directory / "train", directory / "test"
    write_people(train, TRAINING_RECORD_COUNT, seed=1)
    write_people(test, record_count, seed=2)
    records = pl.read_csv(test / "records.csv", infer_schema=False)
    parts = write_parts(directory / "parts", records)
    warm_up_parts = write_parts(directory / "warm-up", records.head(WARM_UP_RECORD_COUNT))
    model = frugalink.train(train / "records.csv", matches=train / "matches.csv").model

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        for scheduler_address in (None, cluster.scheduler_address):  # Every process loads its kernels first.
            frugalink.dedupe(warm_up_parts, scheduler=scheduler_address)
        expected, elapsed_seconds = compare_runs("with a model", client, parts, model)
        compare_runs("without a model", client, parts, None)
        kill_worker_midway(client, parts, model, expected, elapsed_seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument(
        "--partition", type=int, default=dask_cluster.MAX_PARTITION_SIZE, help="the most records in one"
    )
    options = parser.parse_args()
    dask_cluster.MAX_PARTITION_SIZE = options.partition
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), options.records)
