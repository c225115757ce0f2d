"""A density that is constant within each cell of a grid."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, csgraph

from .._native.histogram import BinGrid, Cells, CellTable
from .._native.masses import gauss_legendre
from .._native.threads import Workers, blocks
from .._persistence import derived
from .._typing import FloatArray, Function, IndexArray
from ._arrays import check_rows, check_vector, check_weights, patterns
from ._base import Distribution
from ._batches import Batch, normalise
from ._density import read_only
from ._quadrature import tail_sums
from ._region import TIE, LevelSet, highest_pieces
from ._summaries import spread

# In more columns than these, only cells that share a face are neighbours.
_MOST_WITH_CORNERS = 4


class Histogram(Distribution):
    """A density that is constant within each of some cells, and 0 elsewhere.

    A bin includes its lower edge, and a column's last bin its upper edge too.

    Parameters
    ----------
    edges : sequence of array-like
        The increasing edges of each column's bins.
    cells : array-like of shape (n_cells, n_features)
        The bin in each column, for each cell that has any weight.
    weights : array-like of shape (n_cells,)
        Their shares. As attributes, the cells are in order and these sum to 1.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens.distributions import Histogram
    >>> np.exp(Histogram([[0, 1, 3]], [0, 1], [1, 1]).logpdf([0.5, 2, 4]))
    array([0.5 , 0.25, 0.  ])
    """

    def __init__(
        self, edges: Sequence[ArrayLike], cells: ArrayLike, weights: ArrayLike
    ) -> None:
        columns = [check_vector("edges", x) for x in edges]
        if not columns or not all(np.all(x[:-1] < x[1:]) for x in columns):
            raise ValueError(f"edges must increase in each column, got {edges!r}.")
        given = check_rows(cells, len(columns), name="cells", rows_name="n_cells")
        shares = check_weights("weights", weights, len(given))
        bins = given.clip(0, [len(x) - 2 for x in columns]).astype(np.int32)
        if not np.array_equal(bins, given) or bins.min() < 0:
            raise ValueError("cells must hold the numbers of bins between the edges.")
        grid = BinGrid(columns)
        self._set(columns, *grid.tally(grid.pack(bins), shares)[:2])

    @classmethod
    def _from_counts(
        cls, edges: Sequence[FloatArray], cells: Cells, counts: FloatArray
    ) -> Histogram:
        """Return the histogram of what a `BinGrid` has counted, without the checks."""
        histogram = cls.__new__(cls)
        histogram._set(edges, cells, counts / counts.sum())
        return histogram

    def _set(
        self, edges: Sequence[FloatArray], cells: Cells, shares: FloatArray
    ) -> None:
        self.edges = tuple(read_only(x.copy()) for x in edges)
        self.n_features = len(edges)
        kept = slice(None) if shares.all() else shares > 0
        self.cells, self.weights = cells[kept], shares[kept]

    @derived
    def _cell_logs(self) -> FloatArray:
        """The log density of each cell."""
        log_density = np.log(self.weights)
        for edges, bins in zip(self.edges, self.cells.T, strict=True):
            log_density -= np.log(np.diff(edges))[bins]
        return log_density

    @derived
    def _table(self) -> CellTable:
        return CellTable(BinGrid(self.edges), self.cells, self._cell_logs)

    @derived
    def _cumulative(self) -> BinGrid:
        """The unit interval, cut into a piece for each cell by its weight."""
        ends = np.cumsum(self.weights)
        return BinGrid([np.append(0, ends / ends[-1])])

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._table.look_up(X, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        cumulative, levels = self._cumulative, rng.random((n_samples, 1))
        X = rng.random((n_samples, self.n_features))

        def place(rows: slice) -> None:
            cells = self.cells.take(cumulative.locate(levels[rows])[:, 0], 0)
            for j, edges in enumerate(self.edges):
                bins = cells[:, j].astype(np.intp)
                low, high = edges.take(bins), edges[1:].take(bins)
                values = low + X[rows, j] * (high - low)
                # Rounding can reach the upper edge, which belongs to the next bin.
                X[rows, j] = np.where(values < high, values, low)

        Workers().map(place, n_samples, 10.0 * (1 + self.n_features))
        return X

    def _corners(self, cells: np.ndarray) -> FloatArray:
        """Return the lower corner of each cell."""
        return np.column_stack(list(map(np.take, self.edges, cells.T)))

    @derived
    def _ends(self) -> FloatArray:
        """The lower and the upper corner of each cell."""
        return np.array([self._corners(self.cells), self._corners(self.cells + 1)])

    @derived
    def _support(self) -> FloatArray:
        return np.array([self._ends[0].min(axis=0), self._ends[1].max(axis=0)])

    def _part(self, columns: IndexArray, rows: np.ndarray | slice) -> Histogram:
        edges = [self.edges[j] for j in columns]
        return Histogram(edges, self.cells[rows][:, columns], self.weights[rows])

    def _marginal(self, kept: IndexArray) -> Histogram:
        return self._part(kept, slice(None))

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Histogram | None:
        matches = np.ones(len(self.cells), dtype=bool)
        for j, value in zip(given, values, strict=True):
            matches &= self.cells[:, j] == self._bins(j, value)
        return self._part(rest, matches) if matches.any() else None

    @property
    def _n_terms(self) -> int:
        return max(map(len, self.edges))

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        edges = self.edges[column]
        masses, log_volumes = np.empty((len(X), len(edges) - 1)), np.zeros(len(X))
        for rows, known in patterns(~np.isnan(X)):
            # Number the distinct bins of the known columns, in the cells and the rows.
            keys = np.zeros(len(self.cells) + len(rows), dtype=np.intp)
            for j in known:
                bins = self._bins(j, X[rows, j])
                log_widths = np.log(np.diff(self.edges[j]))
                log_volumes[rows] += log_widths.take(bins, mode="clip")
                digits = np.append(self.cells[:, j], bins) + 1  # a row's bin may be -1
                keys = keys * (len(self.edges[j]) + 1) + digits
                keys = np.unique(keys, return_inverse=True)[1]
            places = keys[: len(self.cells)], self.cells[:, column]
            table = coo_array((self.weights, places), (keys.max() + 1, len(edges) - 1))
            masses[rows] = table.tocsr()[keys[len(self.cells) :]].toarray()
        with np.errstate(divide="ignore"):
            logs, shares = normalise(np.log(masses))
        return BinBatch(logs - log_volumes, shares, edges)

    def _bins(self, j: int, x: Any) -> Any:
        """Return the bin of each value, which beyond the edges is out of range."""
        return self.edges[j].searchsorted(x, "right") - 1 - (x == self.edges[j][-1])

    def _knots(self) -> FloatArray:
        return np.unique([*self._ends, self._ends.mean(axis=0)])

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        low, high = self._ends[..., 0]
        i = low.searchsorted(x, "right") - 1
        part = ((high[i] - x if upper else x - low[i]) / (high - low)[i]).clip(0, 1)
        return tail_sums(self.weights, upper)[i + upper] + self.weights[i] * part

    def _quantiles(self, q: FloatArray, workers: Workers) -> FloatArray:
        (low, high), below = self._ends[..., 0], tail_sums(self.weights, False)
        i = np.minimum(below.searchsorted(q) - 1, len(low) - 1)
        return low[i] + (high - low)[i] * ((q - below[i]) / self.weights[i]).clip(0, 1)

    def _mass(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        masses = np.empty(len(low))
        for rows in blocks(len(low), len(self.cells) + self._n_terms, 2**16):
            shares = np.ones((rows.stop - rows.start, len(self.cells)))
            for j, edges in enumerate(self.edges):
                overlaps = np.diff(edges.clip(low[rows, j, None], high[rows, j, None]))
                shares *= (overlaps / np.diff(edges)).take(self.cells[:, j], axis=1)
            masses[rows] = shares @ self.weights
        return masses

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        widths = self._ends[1] - self._ends[0]
        mean, between = spread(self._ends[0] + widths / 2, self.weights)
        return mean, between + np.diag(self.weights @ widths**2 / 12)

    def _level_set(self, probability: float) -> LevelSet:
        ends = self._ends[..., 0].T if self.n_features == 1 else None
        return highest_pieces(self._cell_logs, self.weights, probability, ends)

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        low, high = self._ends[:, self._peaks]
        widths = high - low
        return low + widths / 2, widths[..., None] * np.eye(self.n_features) / 4

    def _modes(self) -> FloatArray:
        return self._starts()[0]

    @derived
    def _peaks(self) -> IndexArray:
        """One cell of each flat top, which has no higher neighbour."""
        d, n, logs = self.n_features, len(self.cells), self._cell_logs
        moves = np.vstack([np.eye(d, dtype=int), -np.eye(d, dtype=int)])
        if d <= _MOST_WITH_CORNERS:
            moves = np.array(list(itertools.product([-1, 0, 1], repeat=d)))
        places = CellTable(BinGrid(self.edges), self.cells, np.arange(float(n)))
        last = [len(edges) - 2 for edges in self.edges]
        is_lower, ties = np.zeros(n, dtype=bool), []
        for move in moves:
            corners = self._corners((self.cells + move).clip(0, last))
            found = places.look_up(corners, Workers())
            rows = np.flatnonzero(found >= 0)
            pairs = np.array([rows, found[rows]], dtype=np.intp)
            rises = logs[pairs[1]] - logs[rows]
            is_lower[rows[rises > TIE]] = True
            ties.append(pairs[:, np.abs(rises) <= TIE])
        links = np.hstack(ties).astype(np.int32)
        graph = coo_array((np.ones(links.shape[1]), tuple(links)), (n, n))
        tops = csgraph.connected_components(graph, directed=False)[1]
        firsts = np.unique(tops, return_index=True)[1]
        return firsts[np.bincount(tops, is_lower) == 0]


class BinBatch(Batch):
    """A histogram in each row, whose `shares` are of the bins between the `edges`."""

    def __init__(
        self, log_marginal: FloatArray, shares: FloatArray, edges: FloatArray
    ) -> None:
        self.log_marginal, self._shares, self._edges = log_marginal, shares, edges

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        edges, shares = self._edges, self._shares
        if upper:
            edges, shares, y = -edges[::-1], shares[:, ::-1], -y
        y = y.clip(edges[0], edges[-1])
        i = np.minimum(edges.searchsorted(y, "right"), len(edges) - 1) - 1
        before = np.where(i > 0, shares.cumsum(axis=1)[rows, i - 1], 0)
        return before + shares[rows, i] * (y - edges[i]) / np.diff(edges)[i]

    def expect(self, function: Function) -> FloatArray:
        nodes, weights = gauss_legendre(16)
        x = self._edges[:-1, None] + np.diff(self._edges)[:, None] * nodes
        return self._shares @ (function(x.ravel()).reshape(x.shape) @ weights)

    def guess(self) -> tuple[FloatArray, FloatArray]:
        return self.mean(), self._shares @ np.diff(self._edges)
