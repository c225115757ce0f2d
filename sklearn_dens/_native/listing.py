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
        self.starts, self._members, self._skip_own = starts, members, skip_own
        self.rows = np.empty(starts[-1], dtype=np.intp)
        self.distances = np.empty(starts[-1])

    @classmethod
    def nearest(
        cls, n_queries: int, k: int, members: Members, skip_own: bool
    ) -> RowLists:
        """Return room for `k` rows a query."""
        _check_room(n_queries * k, "n_neighbors")
        return cls(np.arange(0, n_queries * k + 1, k), members, skip_own)

    def add(self, found: Neighbors, places: IndexArray | None = None) -> None:
        """Fill in the lists of some queries, or those at other `places`."""
        compiled("listing").list_rows(
            found.rows if places is None else places,
            found.starts,
            found.points,
            found.distances,
            *self._members,
            found.rows if self._skip_own else None,
            self.starts,
            self.rows,
            self.distances,
        )


class RadiusQuery(NamedTuple):
    """Lists all that a search finds, unless memory cannot hold it.

    If the queries are the rows, `own_points` has the point of each, or -1.
    """

    search: Search
    n_queries: int
    n_rows: int
    members: Members
    own_points: IndexArray | None
    workers: Workers

    def as_lists(self) -> RowLists:
        """Return the lists one after another."""
        parts: list[Neighbors] = []
        counts = self._count_all(parts.append)
        lists = self._room_for(counts)
        if len(lists.rows) > _MAX_KEPT:
            parts.clear()
            self.search(slice(None), lists.add)
        elif parts:
            cost = _ENTRY_COST * len(lists.rows) / len(parts) + 1
            self.workers.map(
                lambda some: [*map(lists.add, parts[some])], len(parts), cost
            )
        return lists

    def as_arrays(self, with_distances: bool) -> np.ndarray:
        """Return an array of rows for each query, after one of distances if asked."""
        result = np.empty((1 + with_distances, self.n_queries), dtype=object)

        # Making the arrays holds the GIL, so it is done while other threads search.
        def add(found: Neighbors) -> None:
            lists = self._room_for(self._count(found, self.own_points))
            lists.add(found, np.arange(len(found.rows)))
            arrays = (lists.distances, lists.rows)[-len(result) :]
            compiled("listing").split(arrays, lists.starts, found.rows, result)

        if self._count_all(add).sum() > _MAX_KEPT:
            self.search(slice(None), add)
        return result

    def _room_for(self, counts: IndexArray) -> RowLists:
        starts = np.zeros(len(counts) + 1, np.intp)
        counts.cumsum(out=starts[1:])
        return RowLists(starts, self.members, self.own_points is not None)

    def _count(self, found: Neighbors, own_points: IndexArray | None) -> IndexArray:
        if own_points is None and self.members.starts is None:
            return found.starts[1:] - found.starts[:-1]
        own = None if own_points is None else own_points[found.rows]
        count = compiled("listing").count_rows
        return count(found.starts, found.points, self.members.starts, own)

    def _count_all(self, keep: Consumer) -> IndexArray:
        """Count each query's rows, and `keep` them until they are too many."""
        if self.n_queries * self.n_rows * _ENTRY_BYTES > _memory():
            for n_probes in _N_PROBES:
                if self.n_queries > 4 * n_probes:
                    self._probe(n_probes)
        counts, sizes = np.empty(self.n_queries, dtype=np.intp), []

        def count(found: Neighbors) -> None:
            counts[found.rows] = each = self._count(found, self.own_points)
            sizes.append(int(each.sum()))
            _check_room(total := sum(sizes), "radius")
            if total <= _MAX_KEPT:
                keep(found)

        self.search(slice(None), count)
        return counts

    def _probe(self, n_probes: int) -> None:
        """Refuse a hopeless search by a few queries, long before a count could."""
        step, parts = self.n_queries // n_probes, []
        self.search(
            slice(None, step * n_probes, step),
            lambda found: parts.append(self._count(found, None)),
        )
        counts = np.concatenate(parts)
        least = counts.mean() - _N_ERRORS * counts.std(ddof=1) / math.sqrt(n_probes)
        _check_room(int(least * self.n_queries), "radius")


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
