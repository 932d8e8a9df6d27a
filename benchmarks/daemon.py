"""The daemon's latency during a large job and when browsing its results, and its resource use over many jobs.

    python benchmarks/daemon.py [--records 200000] [--jobs 1000]

The large job deduplicates simulated people without labels; the idle daemon's latency is the baseline.
Each small job links 20 real abbreviations, with evidence from simulated pages. Memory and open files are those of
the server and its worker together. A size of 0 skips that part.
"""

import argparse
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import psutil
from synthetic_people import write_people

sys.path.append(str(Path(__file__).parent.parent))
from tests.abbreviation_dataset import ALIASES, ALIASES_PATH
from tests.servers.daemon import Daemon

POLL_INTERVAL_SECONDS, CONCURRENT_JOBS, SAMPLE_COUNT, BROWSING_REQUEST_COUNT = 0.01, 4, 10, 50


def measure_latencies_ms(client, job_id, is_finished):
    latencies = []
    while not is_finished(latencies):
        start = time.perf_counter()
        client.get_job(job_id)
        latencies.append(1000 * (time.perf_counter() - start))
        time.sleep(POLL_INTERVAL_SECONDS)
    return latencies


def measure_status_latency(daemon, record_count):
    client, directory = daemon.client, daemon.directory / "people"
    write_people(directory, record_count, seed=0)
    draft_id = client.submit(["a", "b"], start=False)["id"]
    idle = measure_latencies_ms(client, draft_id, lambda latencies: len(latencies) == 200)

    def run_large_job():
        job = client.wait_for_job(client.submit(directory / "records.csv", search="mock", budget=100)["id"])
        assert job["state"] == "done", job["error"]
        client.download(job["id"], "scores.csv")
        return job

    with ThreadPoolExecutor() as executor:
        start, running = time.perf_counter(), executor.submit(run_large_job)
        busy = measure_latencies_ms(client, draft_id, lambda _: running.done())
    job, seconds = running.result(), time.perf_counter() - start
    print(f"{record_count:,} records, {job['summary']['candidates']:,} pairs: {seconds:.0f} s, upload to download")
    print(f"{'status requests':18}{'count':>7}{'median':>10}{'99%':>10}{'worst':>10}{'in 100 ms':>11}")
    print_latencies("idle", idle)
    print_latencies("during the job", busy)
    measure_browsing_latency(client, job["id"])


def measure_browsing_latency(client, job_id):
    """Time the requests of the page's results view. The first one builds the index."""
    rng, path, start = random.Random(0), f"/jobs/{job_id}", time.perf_counter()
    first_page = client.list_results(job_id, limit=200, order="input")
    print(f"the first page of {first_page['total']:,} clusters: {1000 * (time.perf_counter() - start):.0f} ms")
    records = [row["records"][0] for row in first_page["rows"]]
    requests = {
        "page": lambda record: client.list_results(job_id, offset=rng.randrange(first_page["total"])),
        "search by name": lambda record: client.list_results(job_id, q=record["name"]),
        "search by id": lambda record: client.list_results(job_id, q=record["id"]),
        "search one letter": lambda record: client.list_results(job_id, q=record["name"][:1]),
        "open a record": lambda record: client.send_request("GET", f"{path}/record?{urlencode({'id': record['id']})}"),
    }
    for title, send_request in requests.items():
        latencies = []
        for record in rng.sample(records, min(BROWSING_REQUEST_COUNT, len(records))):
            start = time.perf_counter()
            send_request(record)
            latencies.append(1000 * (time.perf_counter() - start))
        print_latencies(title, latencies)


def print_latencies(title, latencies):
    percentiles = "".join(f"{ms:7.1f} ms" for ms in np.percentile(latencies, [50, 99, 100]))
    print(f"{title:18}{len(latencies):7}{percentiles}{np.mean(np.array(latencies) <= 100):11.2%}")


def run_soak_test(daemon, job_count):
    client, server = daemon.client, psutil.Process(daemon.process.pid)

    def run_small_job(number):
        left, right = map(sorted, zip(*random.Random(number).sample(ALIASES, 20), strict=True))
        job = client.wait_for_job(client.submit(left, right, search="mock", budget=3)["id"])
        assert job["state"] == "done", job["error"]
        client.download(job["id"])
        return job["spent"]

    print("jobs done  server MB  worker MB  open files  threads  jobs a second  spent")
    with ThreadPoolExecutor(CONCURRENT_JOBS) as executor:
        for numbers in np.array_split(np.arange(job_count), min(SAMPLE_COUNT, job_count)):
            start = time.perf_counter()
            spent = sum(executor.map(run_small_job, numbers.tolist()))
            rate, processes = len(numbers) / (time.perf_counter() - start), [server, *server.children()]
            memory = "".join(f"{process.memory_info().rss / 2**20:11.0f}" for process in processes)
            open_file_count, thread_count = (
                sum(process.num_fds() for process in processes),
                sum(process.num_threads() for process in processes),
            )
            print(
                f"{numbers[-1] + 1:9}{memory}{open_file_count:12}{thread_count:9}{rate:15.1f}{spent:7.0f}", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=200_000)
    parser.add_argument("--jobs", type=int, default=1000)
    arguments = parser.parse_args()
    for run_benchmark, size in ((measure_status_latency, arguments.records), (run_soak_test, arguments.jobs)):
        if size:
            with (
                tempfile.TemporaryDirectory() as directory,
                Daemon(directory, "--search", f"mock:{ALIASES_PATH}") as daemon,
            ):
                run_benchmark(daemon, size)
