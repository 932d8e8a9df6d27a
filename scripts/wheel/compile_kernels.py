"""Fill the kernel cache by running small jobs on simulated data, in two processes. The build hook runs this."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl
from llvmlite import binding
from synthetic_people import write_people

import frugalink
from frugalink.cli.demo import run_demo
from frugalink.engine.project import ProjectConfig
from frugalink.kernel_cache import PORTABLE_CPU_NAME, supports_portable_target

RECORD_COUNT = 600


def run_demo_jobs(directory):
    """Compile the kernels for names, evidence and request planning."""
    list(run_demo(directory / "report.html"))


def run_people_jobs(directory):
    """Compile the kernels for training, clustering and the job index."""
    write_people(directory, RECORD_COUNT, seed=0)
    records, model = pl.read_csv(directory / "records.csv", infer_schema=False), directory / "model.json"
    options = {"store": directory / "store", "project": ProjectConfig()}
    frugalink.train(records, matches=directory / "matches.csv", model=model, **options)
    frugalink.dedupe(records[:-20], model=model, index=directory / "index", **options)
    index = frugalink.JobIndex(directory / "index")
    index.match(records.drop("id").row(-1, named=True))
    index.add(records[-20:])
    frugalink.dedupe(records, **options)
    frugalink.link(records[::2], records[1::2], fields={"street": "text", "occupation": "prose"}, **options)


if __name__ == "__main__":
    if supports_portable_target(binding.get_host_cpu_features().flatten()):
        os.environ |= {"NUMBA_CPU_NAME": PORTABLE_CPU_NAME, "NUMBA_CPU_FEATURES": ""}
    context = multiprocessing.get_context("spawn")  # numba reads the environment when it is imported.
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(2, context) as executor:
        for future in [executor.submit(run_jobs, Path(directory)) for run_jobs in (run_demo_jobs, run_people_jobs)]:
            future.result()
