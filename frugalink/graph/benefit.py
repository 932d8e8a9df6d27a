"""The benefit of a set of resources, in a form that the planner can update one vertex at a time.

A vertex sets a bit of each instance to which it is incident. An instance's mask is the union of the bits of its
selected vertices, and the benefit of instance i is `scale[i] * tables[table_of[i], mask]`. Vertices that set the
same bit are therefore substitutes, and a table can make two bits complements.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from frugalink.errors import InputError
from frugalink.graph.sparse import Indices, build_csr, get_row_indices
from frugalink.jit import kernel


class Incidence(NamedTuple):
    """A benefit as kernel input: the instance-vertex incidence in CSR form, in both directions, without duplicates."""

    vertex_starts: Indices  # By instance, into `vertices` and `bits`.
    vertices: Indices
    bits: Indices  # Masks, since one vertex may set several bits of an instance.
    instance_starts: Indices  # By vertex, into `instances`.
    instances: Indices
    tables: NDArray[np.float64]
    table_indices: Indices
    scale: NDArray[np.float64]


class Benefit(Protocol):
    """A benefit function that is a sum of table entries."""

    def touches(self, n_vertices: int) -> Incidence:
        """Return the incidence arrays. The planner calls this once for each plan and does not modify them.

        Args:
            n_vertices: The number of vertices in the graph.

        Returns:
            The incidence of instances and vertices, with the tables and scales.
        """


class TableBenefit:
    """A `Benefit` defined by arrays: `vertex[k]` sets bit number `bit[k]` of `instance[k]`.

    The bits of acquired vertices are set from the start, and a plan's benefit is the increase from that state.

    Args:
        vertex: The vertex index of each entry.
        instance: The instance index of each entry.
        bit: The bit number of each entry.
        tables: A matrix with one table in each row, and one column for each of the `2 ** bit_count` masks.
        table_of: The table index of each instance. By default, instance i uses table i.
        scale: The factor of each instance. The default is 1.

    Raises:
        InputError: The shapes are inconsistent, an index is out of range, or a value is not finite.
    """

    def __init__(
        self,
        vertex: ArrayLike,
        instance: ArrayLike,
        bit: ArrayLike,
        tables: ArrayLike,
        table_of: ArrayLike | None = None,
        scale: ArrayLike | None = None,
    ) -> None:
        self.vertex, self.instance, self.bit = (np.array(array, np.int32) for array in (vertex, instance, bit))
        self.tables = np.require(tables, np.float64, ["C", "W"])
        self.table_of = np.array(np.arange(len(self.tables)) if table_of is None else table_of, np.int32)
        self.scale = np.array(np.ones(len(self.table_of)) if scale is None else scale, np.float64)
        self._incidence: Incidence | None = None

        mask_count, lengths = self.tables.shape[-1], (len(self.vertex), len(self.instance), len(self.bit))
        if self.tables.ndim != 2 or mask_count.bit_count() != 1:
            raise InputError(f"Invalid benefit: tables must have shape (n, 2 ** bit_count), got {self.tables.shape}.")
        if len(set(lengths)) != 1:
            raise InputError(f"Invalid benefit: vertex, instance and bit must have equal lengths, got {lengths}.")
        if len(self.scale) != len(self.table_of):
            raise InputError(f"Invalid benefit: scale must have length {len(self.table_of)}, got {len(self.scale)}.")
        if not (np.isfinite(self.tables).all() and np.isfinite(self.scale).all()):
            raise InputError("Invalid benefit: tables and scale must be finite.")
        _check_range("instance", self.instance, len(self.table_of))
        _check_range("bit", self.bit, mask_count.bit_length() - 1)
        _check_range("table_of", self.table_of, len(self.tables))

    def touches(self, n_vertices: int) -> Incidence:
        """Build the incidence arrays, or return the cached ones.

        Args:
            n_vertices: The number of vertices in the graph.

        Returns:
            The incidence of instances and vertices, with the tables and scales.

        Raises:
            InputError: `vertex` contains an index outside `range(n_vertices)`.
        """
        if self._incidence is None or len(self._incidence.instance_starts) != n_vertices + 1:
            _check_range("vertex", self.vertex, n_vertices)
            starts, vertices = build_csr(self.instance, self.vertex, len(self.table_of))
            _, bits = build_csr(self.instance, 1 << self.bit, len(self.table_of))
            entry_count = _merge_duplicates(starts, vertices, bits, n_vertices)
            by_vertex = build_csr(vertices[:entry_count], get_row_indices(starts), n_vertices)
            self._incidence = Incidence(starts, vertices, bits, *by_vertex, self.tables, self.table_of, self.scale)
        return self._incidence


def _check_range(name: str, values: Indices, limit: int) -> None:
    if len(values) and not 0 <= values.min() <= values.max() < limit:
        raise InputError(f"Invalid benefit: {name} must be in range({limit}), got {values.min()} to {values.max()}.")


@kernel
def _merge_duplicates(starts: Indices, vertices: Indices, bits: Indices, vertex_count: int) -> int:
    """Merge the entries of each instance that have the same vertex, in place. Return the remaining entry count."""
    entry_ends = np.zeros(vertex_count, np.int32)  # One past the index of each vertex's latest entry.
    entry_count = 0
    for instance in range(len(starts) - 1):
        old_start, starts[instance] = starts[instance], entry_count
        for k in range(old_start, starts[instance + 1]):
            vertex = vertices[k]
            if entry_ends[vertex] > starts[instance]:
                bits[entry_ends[vertex] - 1] |= bits[k]
            else:
                vertices[entry_count], bits[entry_count] = vertex, bits[k]
                entry_count += 1
                entry_ends[vertex] = entry_count
    starts[-1] = entry_count
    return entry_count
