"""Resource types, and the dependency graph of individual resources into which they expand."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import networkx as nx

from frugalink.errors import InputError
from frugalink.graph.sparse import Indices, build_csr, get_row_indices

Scope = Literal["left", "right", "pair", "group"]

# A resource depends on exactly one vertex of each parent type, so a parent's scope cannot be finer than its child's.
_PARENT_SCOPES = frozendict(left=("left",), right=("right",), pair=("left", "right", "pair"), group=("group",))
MAX_GRAPH_SIZE = 2**31 - 3  # Vertex and edge indices are int32.


@dataclass(frozen=True)
class ResourceType:
    """A type of resource, with one vertex for each left record, right record, pair or group.

    Args:
        name: A unique name.
        per: The scope: `"left"`, `"right"`, `"pair"` or `"group"`.
        price: The cost of one resource.
        parents: The names of the types that must be acquired first.
    """

    name: str
    per: Scope
    price: float
    parents: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ResourceGraph:
    """The dependency graph of individual resources. Vertex indices are in topological order, parents first.

    Attributes:
        types: The resource types, in topological order.
        vertex_ranges: The vertex indices of each type, by name.
        type_of: For each vertex, its index into `types`.
        cost: The cost of each vertex. Writable.
        acquired: Whether each vertex is acquired. Writable. An acquired vertex costs nothing and is never planned.
    """

    types: tuple[ResourceType, ...]
    vertex_ranges: Mapping[str, range]
    type_of: NDArray[np.int16]
    cost: NDArray[np.float64]
    acquired: NDArray[np.bool_]
    parent_starts: Indices  # The edges in CSR form, in both directions.
    parents: Indices
    child_starts: Indices
    children: Indices

    def __len__(self) -> int:
        return len(self.cost)

    @property
    def edge_count(self) -> int:
        return len(self.parents)

    def vertices(self, name: str) -> range:
        """Look up the vertices of a resource type.

        Args:
            name: The name of the type.

        Returns:
            The vertex indices, in the order of the type's records, pairs or groups.

        Raises:
            KeyError: No type has this `name`.
        """
        return self.vertex_ranges[name]

    def get_parents(self, vertex: int) -> Indices:
        return self.parents[self.parent_starts[vertex] : self.parent_starts[vertex + 1]]

    def get_children(self, vertex: int) -> Indices:
        return self.children[self.child_starts[vertex] : self.child_starts[vertex + 1]]


class TypeGraph:
    """Validated resource types, in topological order.

    Args:
        types: The resource types, in any order.

    Raises:
        InputError: A name is duplicated, a scope, price or parent is invalid, or the dependencies have a cycle.
    """

    def __init__(self, types: Iterable[ResourceType]) -> None:
        types = list(types)
        _validate_types(types)
        indices = {resource_type.name: index for index, resource_type in enumerate(types)}
        dependencies = nx.DiGraph()
        dependencies.add_nodes_from(indices)
        dependencies.add_edges_from((parent, child.name) for child in types for parent in child.parents)
        if not nx.is_directed_acyclic_graph(dependencies):
            cycle = [parent for parent, _ in nx.find_cycle(dependencies)]
            raise InputError(f"Resource parents form a dependency cycle: {' -> '.join([*cycle, cycle[0]])}.")
        sorted_names = nx.lexicographical_topological_sort(dependencies, indices.get)
        self.types = tuple(types[indices[name]] for name in sorted_names)

    def expand(
        self,
        n_left: int,
        n_right: int = 0,
        pairs: tuple[ArrayLike, ArrayLike] | None = None,
        groups: Mapping[str, int] | None = None,
        symmetric: bool = False,
    ) -> ResourceGraph:
        """Create one vertex of each type for each record, pair or group.

        Args:
            n_left: The number of left records.
            n_right: The number of right records.
            pairs: The left row indices and the right row indices. The default is every pair, in row-major order.
            groups: The number of groups of each `"group"` type, by name.
            symmetric: Whether pairs are within one dataset of `n_left` records. A pair then depends on its `"left"`
                parents for both of its records.

        Returns:
            A graph in which no vertex is acquired.

        Raises:
            InputError: `pairs`, `groups` or `symmetric` is inconsistent with the types or the record counts, or the
                graph is too large.
        """
        scopes = {resource_type.name: resource_type.per for resource_type in self.types}
        if symmetric and "right" in scopes.values():
            raise InputError('With symmetric=True, a record resource must have per="left", got per="right".')
        left_rows, right_rows = self._resolve_pairs(n_left, n_left if symmetric else n_right, pairs, symmetric)
        ranges = self._assign_vertex_ranges({"left": n_left, "right": n_right, "pair": len(left_rows)}, groups or {})
        rows_by_scope = {"left": (left_rows, right_rows) if symmetric else (left_rows,), "right": (right_rows,)}

        blocks, degrees = [np.empty(0, np.int32)], []
        for resource_type in self.types:
            identity_rows = (np.arange(len(ranges[resource_type.name]), dtype=np.int32),)
            columns = [
                rows + np.int32(ranges[parent].start)
                for parent in dict.fromkeys(resource_type.parents)
                for rows in (identity_rows if scopes[parent] == resource_type.per else rows_by_scope[scopes[parent]])
            ]
            degrees.append(len(columns))
            if columns:
                blocks.append(np.stack(columns, axis=1).ravel())
        parents = np.concatenate(blocks)
        del blocks
        _check_size(len(parents))

        counts = [len(vertex_range) for vertex_range in ranges.values()]
        parent_starts = np.repeat(np.array([0, *degrees], np.int32), [1, *counts])
        np.cumsum(parent_starts, out=parent_starts)
        edges = parent_starts, parents, *build_csr(parents, get_row_indices(parent_starts), sum(counts))
        type_indices = np.repeat(np.arange(len(counts), dtype=np.int16), counts)
        costs = np.repeat(np.array([resource_type.price for resource_type in self.types], np.float64), counts)
        return ResourceGraph(self.types, ranges, type_indices, costs, np.zeros(sum(counts), np.bool_), *edges)

    def _resolve_pairs(
        self, left_count: int, right_count: int, pairs: tuple[ArrayLike, ArrayLike] | None, symmetric: bool
    ) -> tuple[Indices, Indices]:
        if not any(resource_type.per == "pair" for resource_type in self.types):
            pairs = ((), ())
        elif pairs is None:
            _check_size(left_count * right_count)
            rows = np.triu_indices(left_count, 1) if symmetric else np.indices((left_count, right_count), np.int32)
            pairs = (rows[0].ravel(), rows[1].ravel())
        left_rows, right_rows = (np.asarray(rows, np.int32) for rows in pairs)
        if len(left_rows) != len(right_rows):
            raise InputError(f"pairs has {len(left_rows)} left rows but {len(right_rows)} right rows.")
        for rows, record_count in ((left_rows, left_count), (right_rows, right_count)):
            if len(rows) and not 0 <= rows.min() <= rows.max() < record_count:
                raise InputError(f"pairs must have rows in range({record_count}), got {rows.min()} to {rows.max()}.")
        return left_rows, right_rows

    def _assign_vertex_ranges(self, scope_sizes: Mapping[str, int], groups: Mapping[str, int]) -> dict[str, range]:
        vertex_ranges: dict[str, range] = {}
        start = 0
        for resource_type in self.types:
            name = resource_type.name
            if resource_type.per == "group":
                counts = {len(vertex_ranges[parent]) for parent in resource_type.parents}
                counts |= {groups[name]} if name in groups else set()
                if len(counts) > 1:
                    raise InputError(f"Resource {name!r} must have as many groups as its parents, got {counts}.")
                size = max(counts, default=0)
            else:
                size = scope_sizes[resource_type.per]
            vertex_ranges[name] = range(start, start + size)
            start += size
        _check_size(start)
        return vertex_ranges


def _validate_types(types: list[ResourceType]) -> None:
    for name, count in Counter(resource_type.name for resource_type in types).items():
        if count > 1:
            raise InputError(f"Resource {name!r} is declared {count} times.")
    scopes = {resource_type.name: resource_type.per for resource_type in types}
    for resource_type in types:
        name, scope = resource_type.name, resource_type.per
        if scope not in _PARENT_SCOPES:
            raise InputError(f"Resource {name!r} has per={scope!r}; expected left, right, pair or group.")
        if not 0 <= resource_type.price < inf:
            raise InputError(f"Resource {name!r} has price={resource_type.price}; expected a finite number >= 0.")
        for parent in resource_type.parents:
            if parent not in scopes:
                raise InputError(f"Resource {name!r} depends on {parent!r}, which is not declared.")
            if scopes[parent] not in _PARENT_SCOPES[scope]:
                raise InputError(f"Resource {name!r} (per {scope}) cannot depend on {parent!r} (per {scopes[parent]}).")


def _check_size(size: int) -> None:
    if size > MAX_GRAPH_SIZE:
        raise InputError(f"A graph of {size:,} vertices or edges is too large. Restrict it with pairs=.")
