import os
import signal
import socket
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import frugalink
from frugalink.engine.learning import train_matcher
from frugalink.engine.learning.prior import pair_sample
from frugalink.engine.matcher import cascade, create_scorer
from frugalink.errors import InputError
from frugalink.records import dask_cluster, dask_table
from frugalink.records.datasets import Datasets
from frugalink.records.fields import infer_fields
from frugalink.records.partitions import apply_to_sample, read_table_lazily
from frugalink.records.reader import read_table


@pytest.fixture(scope="module")
def scheduler_address():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=None, **loopback) as cluster:
        yield cluster.scheduler_address
        dask_cluster.connect_cluster(cluster.scheduler_address).client.close()  # Or it would try to reconnect.


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(dask_cluster, "MIN_PARTITION_SIZE", 1)
    monkeypatch.setattr(dask_cluster, "MAX_PARTITION_SIZE", 600)


def write_parts(directory, parts):
    directory.mkdir(exist_ok=True)
    for number, part in enumerate(parts, 9):
        pl.DataFrame(part).write_parquet(directory / f"part-{number}.parquet")
    return directory


def forbid_reading_on_coordinator(monkeypatch):
    monkeypatch.setattr(dask_table, "read_parquet", lambda *_: pytest.fail("The coordinator has read a part."))


def create_kill_plugin(task_name, marker_path):
    class KillPlugin(WorkerPlugin):
        """Kills the first worker that starts a task named `task_name`, which loses that worker's data."""

        def transition(self, key, start, finish, **_):
            if finish == "executing" and str(key).startswith(task_name) and not marker_path.exists():
                marker_path.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    return KillPlugin()


def test_killed_worker_does_not_change_prefiltered_scores(scheduler_address, people, tmp_path, monkeypatch):
    (datasets, labels), test_table = people[0], people[1][0].left
    matches = [*zip(datasets.ids.gather(labels.matches.left), datasets.ids.gather(labels.matches.right), strict=True)]
    model = frugalink.train(datasets.left, matches=matches).model
    assert model.matcher.cascade.prefilter
    monkeypatch.setattr(cascade, "LARGE_RECORD_COUNT", 1000)
    directory = write_parts(tmp_path / "records", test_table.original_columns.iter_slices(200))
    forbid_reading_on_coordinator(monkeypatch)
    with Client(scheduler_address, set_as_default=False) as client:
        client.register_plugin(create_kill_plugin("classify_pairs", tmp_path / "killed"), name="kill")
        remote = frugalink.dedupe(directory, model=model, scheduler=scheduler_address, out=tmp_path / "clusters.csv")
        client.unregister_worker_plugin("kill")
    local = frugalink.dedupe(directory, model=model)
    assert (tmp_path / "killed").exists()
    assert remote.clusters.equals(local.clusters)
    assert remote.scores.equals(local.scores)
    assert remote.summary.clusters == local.summary.clusters < 0.6 * len(test_table)


def test_dedupe_without_model_equals_local_run(scheduler_address, people, tmp_path, monkeypatch):
    monkeypatch.setattr(pair_sample, "MAX_PAIR_COUNT", 8000)  # Fewer than the candidates, so training samples them.
    records = people[1][0].left.original_columns
    copies = records.head(50).with_columns(pl.col("id") + " copy", pl.col("surname").str.to_uppercase())
    directory = write_parts(tmp_path / "records", [*records.iter_slices(400), copies])
    forbid_reading_on_coordinator(monkeypatch)
    remote = frugalink.dedupe(directory, scheduler=scheduler_address, out=tmp_path / "clusters.csv")
    local = frugalink.dedupe(directory)
    assert len(remote.state.problem.distinct_records.duplicates) >= 45
    assert remote.state.model.to_json() == local.state.model.to_json()
    assert remote.scores.equals(local.scores)
    assert remote.clusters.equals(local.clusters)


def test_link_of_directory_and_frame_without_model_equals_local_run(scheduler_address, products, tmp_path):
    left, right = (table.original_columns for table in products[1][0].tables)
    directory = write_parts(tmp_path, left.iter_slices(60))
    links = frugalink.link(directory, right, scheduler=scheduler_address).links
    assert links.equals(frugalink.link(directory, right).links)
    assert len(links) > len(right) / 2


def test_linkage_scores_and_blame_equal_local_backend(scheduler_address, products):
    matcher = train_matcher(*products[0], fields=infer_fields(products[0][0]), classifier="adtree").matcher
    left, right = products[1][0].tables
    # Abbreviation blocking adds further candidates.
    left = replace(left, columns=left.columns.with_columns(pl.col("company").str.head(3).str.to_uppercase()))
    datasets = Datasets((left, right))
    local, remote = create_scorer(matcher, datasets), create_scorer(matcher, datasets, scheduler_address)
    (pairs, log_odds), (remote_pairs, remote_log_odds) = local.score_candidates(), remote.score_candidates()
    assert remote_pairs.keys.tolist() == pairs.keys.tolist()
    assert remote_log_odds.tolist() == log_odds.tolist()
    assert remote.compute_blame(pairs[::-9])[2].tolist() == local.compute_blame(pairs[::-9])[2].tolist()


@pytest.mark.parametrize("ids", [[{}, {}], [{"id": ["007", "b", "c"]}, {"id": ["d"]}]])
def test_partitioned_table_equals_local_table(scheduler_address, tmp_path, ids):
    write_parts(tmp_path / "city=Oslo", [ids[0] | {"name": [" Ann ", None, "Bo"]}])
    write_parts(tmp_path / "city=Rome", [ids[1] | {"name": ["Cy"], "age": [7]}])
    table, expected = read_table_lazily(tmp_path, "the dataset", scheduler_address), read_table(tmp_path)
    assert len(table.partitions) == 2
    assert table.ids.to_list() == expected.ids.to_list()
    assert table.columns.equals(expected.columns)
    rows = np.int32([3, 0, 2])
    selected = apply_to_sample(
        lambda sample: sample.left.columns, Datasets((table.select_rows(rows),)), scheduler_address
    )
    assert selected.equals(expected.columns[rows])


def test_sample_is_evenly_spaced_across_partitions(scheduler_address, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_table, "MAX_PLACEHOLDER_SAMPLE_SIZE", 4)
    write_parts(tmp_path, [{"name": list("abcde")}, {"name": list("fghij")}])
    datasets = Datasets((read_table_lazily(tmp_path, "the dataset", scheduler_address),))
    assert apply_to_sample(lambda sample: sample.left.columns["name"].to_list(), datasets, scheduler_address) == [
        *"adgj"
    ]


@pytest.mark.parametrize(("last_key", "expected_ids"), [(9, [7, 8, 9]), (7, [1, 2, 3])])
def test_key_of_partitioned_table_is_unique_across_parts(scheduler_address, tmp_path, last_key, expected_ids):
    frame = pl.DataFrame({"customer_id": [7, 8, last_key], "name": ["Jo March", "Al Poe", "Cy Young"]})
    table = read_table_lazily(write_parts(tmp_path, [frame[:2], frame[2:]]), "the dataset", scheduler_address)
    assert table.original_ids.to_list() == expected_ids
    assert table.original_columns.equals(frame.cast(pl.String))


def test_duplicate_id_across_parts_is_rejected(scheduler_address, tmp_path):
    write_parts(tmp_path, [{"id": ["a"], "name": ["Ann"]}, {"id": ["a"], "name": ["Bo"]}])
    with pytest.raises(InputError, match="the id 'a' is a duplicate"):
        read_table_lazily(tmp_path, "the dataset", scheduler_address, id_column="id")


@pytest.mark.parametrize("parts", [[[]], [["Ann Lee"]], [["Ann Lee"], [], ["Ann Lee"], ["Ann Lee"]]])
def test_dedupe_with_empty_partitions_equals_local_run(scheduler_address, tmp_path, parts):
    write_parts(tmp_path, [{"name": pl.Series(names, dtype=pl.String)} for names in parts])
    assert frugalink.dedupe(tmp_path, scheduler=scheduler_address).clusters.equals(frugalink.dedupe(tmp_path).clusters)


def test_input_error_on_worker_reaches_caller(scheduler_address, tmp_path):
    write_parts(tmp_path, [{"name": ["Ann", "Bo"]}])
    with pytest.raises(InputError, match="nmae"):
        frugalink.dedupe(tmp_path, fields={"nmae": "person"}, scheduler=scheduler_address)


def test_connection_error_names_scheduler_address(monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"No Dask scheduler responds at tcp://127\.0\.0\.1"):
            dask_cluster.connect_cluster(f"tcp://127.0.0.1:{unresponsive_socket.getsockname()[1]}")
