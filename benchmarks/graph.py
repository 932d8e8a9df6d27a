"""Time the construction of the paper's million-vertex graph and planning on it, against construction in networkx.

python benchmarks/graph.py [--records 462] [--plans 100]
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import networkx as nx
import numpy as np
import psutil

from frugalink.engine.paper_benefit import (
    PAPER_TYPES,
    build_shared_table_benefit,
    compute_norm_fractions,
    get_attribute_vertices,
)
from frugalink.graph import TypeGraph, tabu


def build_arrays(record_count):
    graph = TypeGraph(PAPER_TYPES).expand(record_count, record_count)
    return len(graph), graph.edge_count


def build_networkx(record_count):
    """Build the same vertices, prices and edges with integer node names, the most compact form in networkx."""
    graph, type_starts = nx.DiGraph(), {}
    scopes = {resource_type.name: resource_type.per for resource_type in PAPER_TYPES}
    for resource_type in PAPER_TYPES:
        start = type_starts[resource_type.name] = len(graph)
        size = record_count * record_count if resource_type.per == "pair" else record_count
        graph.add_nodes_from(range(start, start + size), cost=resource_type.price)
        for parent in resource_type.parents:
            parent_start = type_starts[parent]
            if scopes[parent] == resource_type.per:
                graph.add_edges_from((parent_start + index, start + index) for index in range(size))
            elif scopes[parent] == "left":
                graph.add_edges_from((parent_start + index // record_count, start + index) for index in range(size))
            else:
                graph.add_edges_from((parent_start + index % record_count, start + index) for index in range(size))
    return len(graph), graph.number_of_edges(), graph  # Freeing the graph is not timed.


def measure_build(build, record_count):
    """Return the vertex and edge counts, CPU seconds, and the increase in peak RSS in MB. Run in a new process."""
    build(2)
    Path("/proc/self/clear_refs").write_text("5")  # Reset the peak RSS after the imports.
    initial_rss, start = psutil.Process().memory_info().rss, time.process_time()
    result = build(record_count)
    seconds = time.process_time() - start
    peak_rss = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return result[:2], seconds, (peak_rss - initial_rss) / 1e6


def measure_planning(record_count, plan_count):
    """Return the CPU seconds and total cost of `plan_count` plans, each acquired before the next."""
    rng = np.random.default_rng(0)
    graph = TypeGraph(PAPER_TYPES).expand(record_count, record_count)
    table = compute_norm_fractions(np.array([0.05, 0.05, 0.3, 1.0, 0.8, 0.4]))
    expected_costs = 1500 * rng.beta(0.5, record_count / 2, record_count * record_count)
    start = time.process_time()
    benefit = build_shared_table_benefit(get_attribute_vertices(graph), table, expected_costs)
    for _ in range(plan_count):
        graph.acquired[tabu(graph, benefit, 100).vertices] = True
    return time.process_time() - start, graph.cost[graph.acquired].sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=462, help="the record count of each dataset")
    parser.add_argument("--plans", type=int, default=100)
    options = parser.parse_args()

    metrics = []
    for name, build in (("frugalink", build_arrays), ("networkx", build_networkx)):
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            (vertex_count, edge_count), seconds, memory = executor.submit(
                measure_build, build, options.records
            ).result()
        print(f"{name:10} {vertex_count:,} vertices, {edge_count:,} edges: {seconds:.3f} s, {memory:.0f} MB at peak")
        metrics.append((seconds, max(memory, 0.1)))
    (frugalink_seconds, frugalink_memory), (networkx_seconds, networkx_memory) = metrics
    print(f"building: {networkx_seconds / frugalink_seconds:.0f} times faster (target 20)", end=", ")
    print(f"in 1/{networkx_memory / frugalink_memory:.1f} of the memory (target 1/10)")

    measure_planning(3, 1)  # Compiles the kernels.
    seconds, spent = measure_planning(options.records, options.plans)
    print(f"{options.plans} Tabu plans of budget 100: {seconds:.2f} s, {spent:,.0f} spent", end=" ")
    print(f"(target: under networkx's {networkx_seconds:.2f} s)")


if __name__ == "__main__":
    main()
