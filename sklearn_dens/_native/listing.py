"""List the rows that are nearest to each query, or that are within a radius of it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from .._typing import IndexArray
from .dispatch import compiled
from .neighbors import Consumer, Neighbors
from .threads import Workers

_ENTRY_BYTES = 20  # an index, a distance, and a graph's shorter index
_MAX_KEPT = 2**22  # entries; a larger result is counted first, and then found again
_N_PROBES = 8, 64, 512
_ENTRY_COST = 10  # nanoseconds
_N_ERRORS = 4  # standard errors by which a sample must show that a result is too large

# Finds the neighbours of some of the queries, and hands them over.
Search: TypeAlias = Callable[[slice, Consumer], None]


class Members(NamedTuple):
    """Point i stands for the ascending rows ``rows[starts[i]:starts[i + 1]]``.

    None for either array means 0, 1, 2, ...
    """

    starts: IndexArray | None = None
    rows: IndexArray | None = None


class RowLists:
    """The rows near each query, by distance and then by index, in CSR form.

    Query i gets its ``starts[i + 1] - starts[i]`` nearest. With `skip_own`, it never
    gets row i.
    """

    def __init__(self, starts: IndexArray, members: Members, skip_own: bool) -> None:
        self.starts = starts
        self.rows = np.empty(starts[-1], dtype=np.intp)
        self.distances = np.empty(starts[-1])
        self._arguments = *members, skip_own, starts, self.rows, self.distances

    @classmethod
    def nearest(
        cls, n_queries: int, k: int, members: Members, skip_own: bool
    ) -> RowLists:
        """Return room for `k` rows a query."""
        _check_room(n_queries * k, "n_neighbors")
        return cls(np.arange(0, n_queries * k + 1, k), members, skip_own)

    def add(self, found: Neighbors) -> None:
        """Fill in the lists of some queries."""
        compiled("listing").list_rows(*found[:4], *self._arguments)

    def split(self, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        """Cut `rows` or `distances` into arrays of arrays, one a query."""
        return compiled("listing").split(arrays, self.starts)


def list_within(
    search: Search,
    shape: tuple[int, int],
    members: Members,
    own_points: IndexArray | None,
    workers: Workers,
) -> RowLists:
    """List all that a search finds, unless memory cannot hold it.

    `shape` is (n_queries, n_rows). If the queries are the rows, `own_points` has the
    point of each, or -1.
    """
    n_queries, n_rows = shape
    counts = np.zeros(n_queries + 1, dtype=np.intp)
    parts: list[Neighbors] = []
    sizes: list[int] = []

    def count(found: Neighbors, own: IndexArray | None = None) -> int:
        kernel = compiled("listing").count_rows
        return kernel(*found[:3], members.starts, own, counts[1:])

    def count_and_keep(found: Neighbors) -> None:
        sizes.append(count(found, own_points))
        _check_room(total := sum(sizes), "radius")
        if total <= _MAX_KEPT:
            parts.append(found)

    # Samples of the queries refuse a hopeless search long before a count could.
    for n_probes in _N_PROBES:
        if n_queries > 4 * n_probes and n_queries * n_rows * _ENTRY_BYTES > _memory():
            step = n_queries // n_probes
            search(slice(None, step * n_probes, step), count)
            probed = counts[1 : n_probes + 1]
            least = probed.mean() - _N_ERRORS * probed.std(ddof=1) / math.sqrt(n_probes)
            _check_room(int(least * n_queries), "radius")
    search(slice(None), count_and_keep)
    lists = RowLists(counts.cumsum(), members, own_points is not None)
    if len(parts) < len(sizes):
        parts.clear()
        search(slice(None), lists.add)
    if parts:
        cost = _ENTRY_COST * sum(sizes) / len(parts) + 1
        workers.map(lambda some: [*map(lists.add, parts[some])], len(parts), cost)
    return lists


def _check_room(n_entries: int, name: str) -> None:
    if n_entries > _MAX_KEPT and (size := n_entries * _ENTRY_BYTES) > _memory():
        raise ValueError(
            f"The result would list {n_entries:,} neighbours or more, in "
            f"{size / 1e9:,.1f} GB, but there is only {_memory() / 1e9:,.1f} GB of "
            f"memory. Use a smaller {name}, or query fewer rows at a time."
        )


@cache
def _memory() -> int:
    """Return the bytes of the machine's memory, or of its container's if fewer."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)
