"""Add 1% more simulated people to a finished job, and reconcile a batch against a large and a small dataset.

    python benchmarks/job_index.py --records 1000000

Each addition is compared with a full run on all records, with the same model and through the same interface.
All times are wall-clock seconds. Those of the command include start-up; those of the daemon, upload and download.
"""

import argparse
import io
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import polars as pl
from evidence_overhead import SimulatedProviders
from synthetic_people import write_people

import frugalink

sys.path.append(str(Path(__file__).parent.parent))
from tests.servers.daemon import Daemon
from tests.servers.loopback import LoopbackServer

FRUGALINK = Path(sys.executable).with_name("frugalink")
SMALL_RECORD_COUNT, WARM_UP_RECORD_COUNT, QUERY_COUNT = 10_000, 25_000, 20


def time_call(function, *arguments, **options):
    """Return the seconds that `function` takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def print_row(title, seconds, reference_seconds, remark=""):
    print(
        f"{title:60}{seconds:7.2f} s{reference_seconds:8.2f} s{seconds / reference_seconds:8.3f}  {remark}", flush=True
    )


def describe_agreement(clusters, expected):
    """Describe the fraction of records whose cluster has exactly the same members in both tables."""
    both = clusters.join(expected, "id", suffix="_expected")
    shared_count = pl.len().over("cluster", "cluster_expected")
    is_equal = (shared_count == pl.len().over("cluster")) & (shared_count == pl.len().over("cluster_expected"))
    return f"{both.select(is_equal.mean()).item():.3%} of records have the full run's cluster"


def compute_f1(clusters, matches):
    ids = clusters["id"], clusters["cluster"]
    true_count = (matches["left_id"].replace_strict(*ids) == matches["right_id"].replace_strict(*ids)).sum()
    sizes = clusters["cluster"].unique_counts().cast(pl.Int64)
    return 2 * true_count / ((sizes * (sizes - 1) // 2).sum() + len(matches))


def write_inputs(directory, records):
    """Write all `records`, and the same records as an initial file and 1% more."""
    directory.mkdir()
    initial_count = len(records) * 100 // 101
    for name, frame in (("all", records), ("initial", records[:initial_count]), ("added", records[initial_count:])):
        frame.write_csv(directory / f"{name}.csv")
    return directory


def measure_python(directory, model_path, matches=None):
    """Leave a copy of the initial index for the command. Without `matches`, only load the kernels."""
    index_path, out = directory / "index", directory / "out.csv"
    full_seconds, expected = time_call(
        lambda: frugalink.dedupe(directory / "all.csv", model=model_path, out=out).clusters
    )
    initial_seconds = time_call(frugalink.dedupe, directory / "initial.csv", model=model_path, index=index_path)[0]
    shutil.copytree(
        index_path, directory / "command index", copy_function=lambda path, link: Path(link).hardlink_to(path)
    )
    size = sum(path.stat().st_size for path in index_path.iterdir())
    open_seconds, index = time_call(frugalink.JobIndex, index_path)
    add_seconds = time_call(index.add, directory / "added.csv")[0]
    if matches is None:
        return
    print_row(
        "Python: add 1%, beside the full run", add_seconds, full_seconds, describe_agreement(index.clusters, expected)
    )
    f1_scores = f"F1 {compute_f1(index.clusters, matches):.4f}, and {compute_f1(expected, matches):.4f} in the full run"
    print_row("Python: open the index and add 1%", open_seconds + add_seconds, full_seconds, f1_scores)
    print_row("Python: the initial run with index=", initial_seconds, full_seconds, f"{size / 1e6:.0f} MB on disk")
    queries = pl.read_csv(directory / "added.csv", infer_schema=False).head(QUERY_COUNT).rows(named=True)
    print_row("Python: match one record", time_call(list, map(index.match, queries))[0] / len(queries), full_seconds)


def measure_command(directory, model_path):
    def run_command(*arguments):
        subprocess.run([FRUGALINK, *arguments, "--out", directory / "out.csv"], check=True, capture_output=True)
        return directory / "out.csv"

    full_seconds, path = time_call(run_command, "dedupe", directory / "all.csv", "--model", model_path)
    expected = pl.read_csv(path, infer_schema=False)
    seconds, path = time_call(run_command, "add", directory / "command index", directory / "added.csv")
    print_row(
        "command: add 1%", seconds, full_seconds, describe_agreement(pl.read_csv(path, infer_schema=False), expected)
    )


def measure_daemon(client, directory, model_path):
    """Return the seconds of the addition and of the full run, and their agreement."""

    def download_clusters(job):
        return job["id"], client.download(client.wait_for_job(job["id"])["id"], "clusters.csv")

    full_seconds, (job_id, expected) = time_call(
        lambda: download_clusters(client.submit(directory / "all.csv", model=model_path))
    )
    client.delete_job(job_id)
    job_id = download_clusters(client.submit(directory / "initial.csv", model=model_path, index=True))[0]
    seconds, (_, clusters) = time_call(lambda: download_clusters(client.add_records(job_id, directory / "added.csv")))
    client.delete_job(job_id)
    tables = (pl.read_csv(io.BytesIO(content), infer_schema=False) for content in (clusters, expected))
    return seconds, full_seconds, describe_agreement(*tables)


def time_reconciliation(client, directory, right, queries, model_path, **options):
    """Return the seconds of the second batch of `queries`. The first one loads the kernels and indexes the names."""
    queries[:1].write_csv(directory / "left.csv")
    right.write_csv(directory / "right.csv")
    job = client.submit(directory / "left.csv", directory / "right.csv", model=model_path, index=True, **options)
    url = client.send_request("GET", f"/jobs/{client.wait_for_job(job['id'])['id']}/reconciliation")["url"]
    for batch in queries.drop("id").fill_null("").iter_slices(QUERY_COUNT):
        body = {
            str(number): {"query": "", "properties": [{"pid": name, "v": value} for name, value in row.items()]}
            for number, row in enumerate(batch.iter_rows(named=True))
        }
        data = urlencode({"queries": json.dumps(body)}).encode()
        seconds, response = time_call(build_opener(ProxyHandler({})).open, url, data)
        assert all("result" in result for result in json.load(response).values())
    client.delete_job(job["id"])
    return seconds


def measure_reconciliation(client, directory, records, model_path):
    queries, rights = (
        records[-2 * QUERY_COUNT :],
        {"large": records[: -2 * QUERY_COUNT], "small": records[:SMALL_RECORD_COUNT]},
    )
    for title in ("", " with a provider"):
        durations = []
        for name, right in rights.items():
            options = {"search": name, "budget": 0, "reconcile_budget": 1000} if title else {}
            durations.append(time_reconciliation(client, directory, right, queries, model_path, **options))
        print_row(f"reconcile {QUERY_COUNT} queries{title}, beside {SMALL_RECORD_COUNT:,} records", *durations)


def main(record_count, input_directory):
    with tempfile.TemporaryDirectory() as name:
        write_people((directory := Path(name)) / "train", 10_000, seed=1)
        if input_directory is None:
            write_people(input_directory := directory / "test", record_count * 101 // 100, seed=3)
        records, matches = (
            pl.read_csv(input_directory / f"{n}.csv", infer_schema=False) for n in ("records", "matches")
        )
        model_path, link_model_path = directory / "dedupe.json", directory / "link.json"
        training = pl.read_csv(directory / "train" / "records.csv", infer_schema=False)
        frugalink.train(training, matches=directory / "train" / "matches.csv").model.save(model_path)
        frugalink.link(training[:1000], training[1000:5000]).model.save(link_model_path)
        small = write_inputs(directory / "small", records[:WARM_UP_RECORD_COUNT])
        large = write_inputs(directory / "large", records)

        print(f"{f'{len(records):,} simulated records':60}{'time':>9}{'reference':>10}{'ratio':>8}")
        measure_python(small, model_path)
        measure_python(large, model_path, matches)
        measure_command(large, model_path)
        handler = SimulatedProviders(records, matches).handle_request
        with LoopbackServer(handler) as large_wiki, LoopbackServer(handler) as small_wiki:  # They share no response.
            (directory / "frugalink.toml").write_text(
                "".join(
                    f'[providers.{name}]\nconnector = "mediawiki:{server.url}/w/api.php"\nrate = 1000\n'
                    for name, server in (("large", large_wiki), ("small", small_wiki))
                )
            )
            with Daemon(directory, "--reconcile-deadline", "600") as daemon:
                measure_daemon(daemon.client, small, model_path)
                print_row("daemon: add 1%", *measure_daemon(daemon.client, large, model_path))
                measure_reconciliation(daemon.client, directory, records, link_model_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--input", type=Path, help="an output directory of synthetic_people.py, to use instead")
    options = parser.parse_args()
    main(options.records, options.input)
