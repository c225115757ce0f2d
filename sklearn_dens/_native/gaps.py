"""Threaded passes of a Gaussian mixture over rows whose missing cells are NaN.

The functions mirror those of `gaussian.py`, and give the same on complete rows.
`log_constants` are those of a complete row. A row with gaps has the density of its
observed cells, and its statistics are expectations given those cells.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .gaussian import find_shares
from .threads import Workers

MEMBERS = 8  # as in gaps.pyx
_BLOCK = 16  # as in lane_algebra.pxd
_ROWS_PER_SUM = 512  # with fewer, clearing and adding a chunk's sums takes too long
_LONGEST_CHUNK = 1e8  # nanoseconds
_MOST_BYTES_HELD, _MOST_CHUNKS_HELD = 16e6, 256
_CELL_COST = 100.0  # nanoseconds, for MEMBERS components


class Cells(NamedTuple):
    """Intervals that stand in for some values of the rows; W must be triangular.

    Attributes
    ----------
    columns : ndarray of shape (n_columns,)
        Distinct Gaussian columns, which are trusted.
    edges : ndarray of shape (n_rows, n_columns, 2)
        They may be infinite. They are NaN for a value that is exact, or a gap.
    """

    columns: IndexArray
    edges: FloatArray


class MixtureLoops:
    """A mixture, prepared for passes over rows.

    Parameters
    ----------
    log_constants, means, whitening : ndarray
        As in `gaussian.py`, for the first d columns of a row.
    terms : ndarray of shape (n_components, n_terms), optional
        What the other columns add to each component's log density. The next
        `n_features` columns multiply the first terms. Each of the rest holds the
        index of a term to add, which is trusted.
    n_features : int, default=0
    """

    def __init__(
        self,
        log_constants: FloatArray,
        means: FloatArray,
        whitening: FloatArray,
        terms: FloatArray | None = None,
        n_features: int = 0,
    ) -> None:
        n, d = self._shape = means.shape
        if len(log_constants) != n or whitening.shape not in ((n, d), (n, d, d)):
            raise ValueError(
                f"log_constants and whitening must describe {n} components in {d} "
                f"dimensions, got shapes {log_constants.shape} and {whitening.shape}."
            )
        self._diagonal, self._only_gaussian = whitening.ndim == 2, terms is None
        terms = np.empty((n, 0)) if terms is None else terms
        self._arrays = log_constants, means, whitening, terms
        self._n_features = n_features

    @cached_property
    def _components(self) -> Any:
        constants, means, whitening, terms = map(np.ascontiguousarray, self._arrays)
        flat = whitening.reshape(len(means), whitening[0].size)
        return compiled("gaps").Components(
            constants, means, flat, self._diagonal, terms, self._n_features
        )

    def members(self) -> list[MixtureLoops]:
        """Return the `MEMBERS` mixtures of `statistics`, each on its own."""
        members = []
        for i in range(MEMBERS):
            logs, means, whitening, terms = (each[i::MEMBERS] for each in self._arrays)
            members += [MixtureLoops(logs, means, whitening, terms, self._n_features)]
        return members

    def log_density(
        self,
        X: FloatArray,
        workers: Workers,
        shares: FloatArray | None = None,
        cells: Cells | None = None,
    ) -> FloatArray:
        """Return each row's log density; fill `shares` with the responsibilities."""
        return self._evaluate(X, cells, shares, -1, None, workers)

    def conditional(
        self, X: FloatArray, column: int, workers: Workers, cells: Cells | None = None
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Condition a Gaussian column on the other cells; W must be triangular.

        Return their log density, and each component's responsibility, mean and
        variance, of shape (n_rows, n_components).
        """
        found = np.empty((3, len(X), self._shape[0]))
        log_density = self._evaluate(X, cells, found[0], column, found[1:], workers)
        return log_density, found[0], found[1], found[2]

    def locate(
        self, X: FloatArray, cells: Cells, chosen: IndexArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mean and variance of each value, under its row's component."""
        X = self._check(X)
        means = X[:, : self._shape[1]].copy()
        variances = np.zeros(means.shape)
        if cells.columns.size:
            self._components.locate(X, *cells, chosen, means, variances)
        return means, variances

    def statistics(
        self, X: FloatArray, weights: FloatArray, workers: Workers
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the log densities, the Gaussian sums, and the sums for `terms`.

        `weights` has one column, or `MEMBERS`. Then component i belongs to mixture
        ``i % MEMBERS``, and each mixture has its column of weights and log densities.
        Its sums leave out responsibilities below a thousandth of a row's largest.
        """
        X, weights = self._check(X), np.ascontiguousarray(weights)
        log_density = np.empty(weights.shape)

        def add_up(rows: slice) -> FloatArray:
            rows = slice(start + rows.start, start + rows.stop)
            return self._components.add_up(X[rows], weights[rows], log_density[rows])

        # Each chunk returns its own sums, so only a wave of chunks is held at once.
        cost = 2 * self._row_cost(X)
        chunk = min(max(int(_LONGEST_CHUNK / cost), _BLOCK), _ROWS_PER_SUM)
        n_chunks = int(_MOST_BYTES_HELD / (8 * self._components.n_sums))
        wave = chunk * min(max(n_chunks, 2), _MOST_CHUNKS_HELD)
        sums = np.zeros(self._components.n_sums)
        for start in range(0, len(X), wave):
            n_rows = min(wave, len(X) - start)
            for part in workers.map(add_up, n_rows, cost, multiple=chunk):
                sums += part
        moments, others = self._components.unpack(sums)
        return log_density, moments, others

    def _evaluate(
        self,
        X: FloatArray,
        cells: Cells | None,
        shares: FloatArray | None,
        column: int,
        moments: FloatArray | None,
        workers: Workers,
    ) -> FloatArray:
        X, log_density = self._check(X), np.empty(len(X))
        columns, edges = cells or (np.empty(0, np.intp), np.empty((len(X), 0, 2)))
        means, variances = (None, None) if moments is None else moments
        order = np.arange(len(X))
        if columns.size:  # rows with the same gaps and cells then share much work
            unknown = np.isnan(X[:, : self._shape[1]]), np.isnan(edges[..., 0])
            order = np.lexsort(np.packbits(np.hstack(unknown), axis=1).T)
            X, edges = X[order], edges[order]

        def fill(rows: slice) -> None:
            given = X[rows], columns, edges[rows], order[rows]
            self._components.evaluate(
                *given, log_density, shares, column, means, variances
            )

        cost = self._row_cost(X, len(columns))
        workers.map(fill, len(X), cost, multiple=_BLOCK, label="Scoring")
        return log_density

    def _check(self, X: FloatArray) -> FloatArray:
        d = self._shape[1]
        if X.shape[1] < d or (self._only_gaussian and X.shape[1] > d):
            raise ValueError(f"X must have {d} columns, got {X.shape[1]}.")
        return np.ascontiguousarray(X)

    def _row_cost(self, X: FloatArray, n_cells: int = 0) -> float:
        """Return the nanoseconds that a row takes, judging its gaps by a few rows."""
        n_components, d = self._shape
        cost = 4.0 + X.shape[1] + n_cells * (_CELL_COST + 4 * d)
        if not self._diagonal:
            cost += 0.1 * d * d
            if (gaps := np.isnan(X[:: 1 + len(X) // 64, :d])).any():
                n_gaps = gaps.sum(axis=1)
                cost += n_gaps**2 @ (1 + 0.1 * n_gaps) / len(n_gaps)
        return 10 + cost * -(-n_components // MEMBERS)


def responsibilities(
    X: FloatArray,
    log_constants: FloatArray,
    means: FloatArray,
    whitening: FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return each component's share of the density of each row's observed cells."""

    def evaluate(rows: FloatArray, means: FloatArray, out: FloatArray) -> FloatArray:
        return MixtureLoops(log_constants, means, whitening).log_density(
            rows, workers, out
        )

    return find_shares(evaluate, X, means)


def mixture_statistics(
    X: FloatArray,
    weights: FloatArray | None,
    log_constants: FloatArray,
    means: FloatArray,
    whitening: FloatArray,
    workers: Workers,
) -> tuple[float, FloatArray]:
    """Return the log-likelihood of the observed cells, and the sums of its gradient."""
    weights = np.ones(len(X)) if weights is None else weights
    loops = MixtureLoops(log_constants, means, whitening)
    log_density, sums, _ = loops.statistics(X, weights[:, None], workers)
    return float(np.einsum("i,i", weights, log_density[:, 0])), sums
