"""A density that is constant within each cell of a grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._native.histogram import BinGrid, CellTable
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray
from ._arrays import check_rows, check_vector, check_weights
from ._base import Distribution, read_only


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
        self.edges = tuple(read_only(check_vector("edges", x).copy()) for x in edges)
        if not self.edges or not all(np.all(x[:-1] < x[1:]) for x in self.edges):
            raise ValueError(f"edges must increase in each column, got {edges!r}.")
        self.n_features = len(self.edges)
        given = check_rows(cells, self.n_features, name="cells", rows_name="n_cells")
        shares = check_weights("weights", weights, len(given))
        bins = given.clip(0, [len(x) - 2 for x in self.edges]).astype(np.int32)
        if not np.array_equal(bins, given) or bins.min() < 0:
            raise ValueError("cells must hold the numbers of bins between the edges.")
        grid, kept = BinGrid(self.edges), shares > 0
        self.cells, self.weights, _ = grid.tally(grid.pack(bins[kept]), shares[kept])

    @derived
    def _table(self) -> CellTable:
        """The log density of each cell."""
        log_density = np.log(self.weights)
        for edges, bins in zip(self.edges, self.cells.T, strict=True):
            log_density -= np.log(np.diff(edges))[bins]
        return CellTable(BinGrid(self.edges), self.cells, log_density)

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
