"""A connection to a Dask cluster, and the operations on partitioned rows that its users share."""

import ctypes
import math
import os
import platform
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.errors import InputError
from frugalink.records.table import Indices

try:
    from dask import delayed
    from dask.sizeof import sizeof
    from distributed import Client, KilledWorker
except ImportError:
    raise InputError("The scheduler option needs Dask: install frugalink[dask].") from None

type Bounds = NDArray[np.int64]  # The first row of each partition, followed by the row count.
type Task = Any  # A `dask.delayed` value.

MIN_PARTITION_SIZE, MAX_PARTITION_SIZE = 25_000, 500_000  # In records.
CONNECT_TIMEOUT_SECONDS = 15
FIRST_WORKER_TIMEOUT_SECONDS = 120
DASK_TRIM_THRESHOLD = "65536"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, MAX_MMAP_THRESHOLD = -1, -3, 32 << 20  # From glibc.

_clusters_by_address: weakref.WeakValueDictionary[str, Cluster] = weakref.WeakValueDictionary()

# Dask places tasks near their largest inputs, and spills results to disk, by these sizes.
sizeof.register((pl.DataFrame, pl.Series), lambda values: values.estimated_size())


def _restore_malloc_thresholds() -> None:
    """Undo Dask's default for workers, under which every array above 128 kB is mapped and zeroed anew.

    The new thresholds are those that glibc reaches by itself in any other process. A user's own setting is kept.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == DASK_TRIM_THRESHOLD and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, MAX_MMAP_THRESHOLD)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2 * MAX_MMAP_THRESHOLD)


_restore_malloc_thresholds()  # A worker imports this module for its first task, also after a restart.


def register_sizes(*classes: type) -> None:
    """Make Dask count the attributes in the size of an instance of `classes`."""
    sizeof.register(classes, lambda instance: sum(map(sizeof, vars(instance).values())))


class Cluster:
    """A Dask client, which is closed when nothing refers to this object."""

    def __init__(self, client: Client) -> None:
        self.client = client
        weakref.finalize(self, client.close)

    def get_partition_size(self, row_count: int) -> int:
        """Return the size of the fewest partitions that occupy every worker thread. Each one adds to the shuffles."""
        partition_count = max(sum(self.client.nthreads().values()), math.ceil(row_count / MAX_PARTITION_SIZE), 1)
        return max(math.ceil(row_count / partition_count), MIN_PARTITION_SIZE)

    def persist_tasks(self, *task_lists: Sequence[Task]) -> list[list[Task]]:
        """Start the tasks of `task_lists`, and return tasks that read their results, which stay on the workers."""
        results = iter(_submit_graph(self.client.persist, [*tasks for tasks in task_lists]))
        return [[next(results) for _ in tasks] for tasks in task_lists]

    def run_tasks(self, tasks: Sequence[Task]) -> list[Any]:
        """Return the results of `tasks`, or raise the error of one that fails."""
        try:
            return self.client.gather(_submit_graph(self.client.compute, list(tasks)))
        except KilledWorker as error:
            raise InputError("One task killed several workers in succession. Give them more memory.") from error


def connect_cluster(scheduler_address: str) -> Cluster:
    """Return the connection to `scheduler_address`. It is shared, since a client can use only its own results."""
    if (cluster := _clusters_by_address.get(scheduler_address)) and cluster.client.status == "running":
        return cluster
    try:
        cluster = Cluster(Client(scheduler_address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False))
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler responds at {scheduler_address}: {error}") from None
    try:
        cluster.client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise InputError(f"The Dask scheduler at {scheduler_address} has no workers.") from None
    _clusters_by_address[scheduler_address] = cluster
    return cluster


def create_task(function: Callable[..., Any], *arguments: Any) -> Task:
    """Return a call of `function` on a worker. Tasks in `arguments`, or in lists there, become their results."""
    return delayed(function)(*arguments)


def embed_value(value: Any) -> Task:
    """Embed `value` in the task graph. Unlike scattered data, it is not lost with a worker."""
    return delayed(value, traverse=False)


def shuffle_chunks(outputs: Sequence[Task], chunk_count: int) -> list[list[Task]]:
    """Transpose `outputs`, each of which holds `chunk_count` chunks."""
    return [[output[k] for output in outputs] for k in range(chunk_count)]


def fetch_rows(partitions: Sequence[Task], row_sets: Sequence[Task]) -> list[Task]:
    """Return a data frame for each of `row_sets`, which are results of `split_rows` for these `partitions`."""
    requests = shuffle_chunks(row_sets, len(partitions))
    gathered = [create_task(gather_rows, *arguments) for arguments in zip(partitions, requests, strict=True)]
    return [create_task(concatenate_rows, chunks) for chunks in shuffle_chunks(gathered, len(row_sets))]


def split_rows(rows: Indices, bounds: Bounds) -> list[Indices]:
    """Return the ascending `rows` of each partition, relative to its first row."""
    chunks = np.split(rows, np.searchsorted(rows, bounds[1:-1]))
    return [chunk - np.int32(first_row) for chunk, first_row in zip(chunks, bounds[:-1], strict=True)]


def gather_rows(partition: pl.DataFrame, row_sets: Sequence[Indices]) -> list[pl.DataFrame]:
    return [partition if len(rows) == len(partition) else partition[rows] for rows in row_sets]


def concatenate_rows(chunks: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(chunks, rechunk=True)


def _submit_graph(submit: Callable[[list[Task]], Any], tasks: list[Task]) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return submit(tasks)
