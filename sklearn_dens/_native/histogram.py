"""Count rows in the cells of a grid, and look up a value for each row's cell.

A cell is one bin of each column. Its key is the bin indices as the digits of one
number, in as many words as that takes. Keys index a dense array when the
grid is small, and are sorted otherwise, so memory follows the occupied cells.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._typing import FloatArray
from .dispatch import compiled
from .sorting import lexicographic_runs, run_numbers
from .threads import Workers

Cells: TypeAlias = NDArray[np.int32]  # one row of bin indices for each cell
Keys: TypeAlias = NDArray[np.int64]  # one row of words for each cell

_WORD_CAPACITY = 2**52  # the kernel sums words as doubles
_SMALL_GRID = 2**14  # cells that a dense array may always have
_CELLS_PER_ITEM = 8  # and those that it may have for each row or occupied cell


def column_extremes(X: FloatArray, workers: Workers) -> tuple[FloatArray, FloatArray]:
    """Return the least and the greatest value of each column."""

    def scan(rows: slice) -> FloatArray:
        extremes = np.repeat(X[:1], 2, axis=0)
        compiled("histogram").widen_extremes(X[rows], *extremes)
        return extremes

    extremes = np.concatenate(workers.map(scan, len(X), 0.5 * X.shape[1]))
    return extremes.min(axis=0), extremes.max(axis=0)


class BinGrid:
    """The cells between each column's ascending edges; last bins are closed."""

    def __init__(self, edges: Sequence[FloatArray]) -> None:
        self._edges = np.concatenate(edges)
        self._starts = np.cumsum([0, *map(len, edges)], dtype=np.intp)
        self._shape = [len(column) - 1 for column in edges]
        self.size = math.prod(self._shape)
        self.row_cost = 1.0 + 2.0 * len(edges)

        # The last column is the lowest digit, so keys sort as the cells do.
        words_from_end, strides, word, capacity = [], [], 0, 1
        for n_bins in reversed(self._shape):
            if capacity * n_bins > _WORD_CAPACITY:
                word, capacity = word + 1, 1
            words_from_end.append(word)
            strides.append(capacity)
            capacity *= n_bins
        self._n_words = word + 1
        self._word_of = word - np.array(words_from_end[::-1], dtype=np.intp)
        self._strides = np.array(strides[::-1], dtype=np.int64)
        self._outside = capacity  # a first word that no cell has

    def locate(self, X: FloatArray, out: Keys | None = None) -> Keys:
        """Return the key of each row, on the calling thread."""
        keys = np.empty((len(X), self._n_words), np.int64) if out is None else out
        layout = self._starts, self._word_of, self._strides, self._outside
        workspace = np.empty((X.shape[1], 4))
        compiled("histogram").locate(X, self._edges, *layout, keys, workspace)
        return keys

    def pack(self, cells: Cells) -> Keys:
        """Return the keys of cells."""
        keys = np.zeros((len(cells), self._n_words), np.int64)
        for j, word in enumerate(self._word_of):
            keys[:, word] += cells[:, j] * self._strides[j : j + 1]
        return keys

    def count(
        self, X: FloatArray, weights: FloatArray | None, workers: Workers
    ) -> tuple[Cells, FloatArray, float]:
        """Return the occupied cells in order, their weights, and the weight in none.

        Weights must be positive.
        """
        if self.size > _SMALL_GRID:
            keys = np.empty((len(X), self._n_words), np.int64)
            workers.map(
                lambda rows: self.locate(X[rows], keys[rows]), len(X), self.row_cost
            )
            return self.tally(keys, weights)

        def count_chunk(rows: slice) -> FloatArray:
            part = None if weights is None else weights[rows]
            return self._dense_counts(self.locate(X[rows]), part)

        counts = workers.map(count_chunk, len(X), self.row_cost)
        return self._occupied(sum(counts[1:], counts[0]))

    def tally(
        self, keys: Keys, weights: FloatArray | None
    ) -> tuple[Cells, FloatArray, float]:
        """Return what `count` does, from keys."""
        if self.fits_densely(len(keys)):
            return self._occupied(self._dense_counts(keys, weights))
        inside = keys[:, 0] != self._outside
        keys = keys[inside]
        if weights is None and self._n_words == 1:
            distinct, counts = np.unique(keys, return_counts=True)
        else:
            order, is_first = lexicographic_runs(keys)
            distinct = keys[order[is_first]]
            kept = None if weights is None else weights[inside]
            counts = np.bincount(run_numbers(order, is_first), kept)
        outside = len(inside) - len(keys) if weights is None else weights[~inside].sum()
        cells = self._unpack(distinct.reshape(-1, self._n_words))
        return cells, counts.astype(np.float64), float(outside)

    def fits_densely(self, n_items: int) -> bool:
        """Return whether an array of all cells is small beside `n_items` numbers."""
        return self.size <= max(_SMALL_GRID, _CELLS_PER_ITEM * n_items)

    def _dense_counts(self, keys: Keys, weights: FloatArray | None) -> FloatArray:
        counts = np.zeros(self.size + 1)
        compiled("histogram").add_counts(keys[:, 0], weights, counts)
        return counts

    def _occupied(self, counts: FloatArray) -> tuple[Cells, FloatArray, float]:
        keys = np.flatnonzero(counts[:-1] > 0)
        return self._unpack(keys[:, None]), counts[keys], float(counts[-1])

    def _unpack(self, keys: Keys) -> Cells:
        keys = keys.copy()
        cells = np.empty((len(keys), len(self._shape)), np.int32)
        for j, (word, stride) in enumerate(
            zip(self._word_of, self._strides, strict=True)
        ):
            cells[:, j] = digits = keys[:, word] // stride
            keys[:, word] -= digits * stride
        return cells


class CellTable:
    """A value for each of some ordered cells, and -inf everywhere else."""

    def __init__(self, grid: BinGrid, cells: Cells, values: FloatArray) -> None:
        self._grid = grid
        self._sorted_keys: np.ndarray | None = None
        keys = grid.pack(cells)
        if grid.fits_densely(len(cells)):
            self._values = np.full(grid.size + 1, -np.inf)
            self._values[keys[:, 0]] = values
        else:
            self._sorted_keys, self._values = _sortable(keys), values

    def look_up(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the value of each row's cell."""
        result = np.empty(len(X))
        known, ends = self._sorted_keys, np.array([0, len(self._values)])

        def fill(rows: slice) -> None:
            keys = self._grid.locate(X[rows])
            if known is None:
                compiled("discrete").table_log_mass(
                    keys, self._values, ends, result[rows]
                )
                return
            keys = _sortable(keys)
            order = np.argsort(keys)  # searches in order stay in the cache
            keys = keys[order]
            places = np.searchsorted(known[:-1], keys)
            found = known[places] == keys
            result[rows][order] = np.where(found, self._values[places], -np.inf)

        workers.map(fill, len(X), self._grid.row_cost + (0 if known is None else 100))
        return result


def _sortable(keys: Keys) -> np.ndarray:
    """Return one item a key, which NumPy orders by its words."""
    if keys.shape[1] == 1:
        return keys[:, 0]
    return keys.astype(">i8").view(f"S{8 * keys.shape[1]}")[:, 0]
