"""The histogram as a density."""

import warnings
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .._base.streaming import SummaryDensity
from .._checks import check_per_column
from .._data.weights import drop_weightless
from .._native.histogram import BinGrid, Cells, CellTable
from .._persistence import derived, public
from .._typing import FloatArray
from ..distributions._background import Background, fit_background, mix_in
from .bins import choose_edges, coverable_extremes
from .edges import extend_edges


class Counts(TypedDict):
    """The unscaled weight of some rows in each occupied cell, and in no cell."""

    cells: Cells
    counts: FloatArray
    outside: float
    n_rows: int


@public("sklearn_dens")
class HistogramDensity(SummaryDensity):
    r"""A histogram density in any dimension.

    In a bin of volume :math:`\Delta_i` that holds :math:`n_i` of the :math:`N`
    observations in all bins,

    .. math:: p(x) = \frac{n_i}{N \Delta_i}.

    Only occupied bins are stored. A bin includes its lower edge, and a column's
    last bin its upper edge too.

    Parameters
    ----------
    bins : str, int, array-like or one of these a column, default="auto"
        A rule, a number of equal bins, or increasing edges. A list of exactly
        `n_features` integers is read as numbers of bins.

        The rules are those of :func:`numpy.histogram_bin_edges`: "fd", "doane",
        "scott", "stone", "rice", "sturges" and "sqrt". With d columns they take
        :math:`N^{3/(d+2)}` for :math:`N`. "auto" is the narrower of "fd" and
        "sturges"; on rounded data it makes each bin a whole number of steps. A
        rule makes at most 4,096 equal bins, around the median, and beyond them
        each bin is twice as wide as the one before.
    range : (float, float) or one such pair or None a column, default=None
        The outer edges; by default, those of the data. Ignored where `bins` gives
        edges.
    constant_scale : float or array-like of shape (n_features,), default=1.0
        The standard deviation of the single bin that a constant column gets.
    n_threads : int, default=None
        The most threads to use; by default, every core that the process may use.

    Attributes
    ----------
    bin_edges_ : list of ndarray
        The edges of each column.
    occupied_bins_ : ndarray of shape (n_occupied, n_features)
        The indices of the bins that hold any weight, in lexicographic order.
    counts_ : ndarray of shape (n_occupied,)
        The weight in each of them.
    weight_outside_ : float
        The weight of the rows that fell outside the given `range` or edges. Such
        rows raise a warning.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.

    Notes
    -----
    `score_samples` is ``-inf`` in an empty bin. So that `score` can still compare
    models, it mixes in a broad Cauchy background, which has the weight of one
    observation plus `weight_outside_`.

    In `partial_fit` the first batch sets the width of the bins. Unless `range` or
    edges were given, bins are added to hold later rows that fall outside.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens import HistogramDensity
    >>> histogram = HistogramDensity(bins=[0, 1, 3]).fit([[0.2], [0.7], [1], [2.5]])
    >>> np.exp(histogram.score_samples([[0.5], [2], [4]]))
    array([0.5 , 0.25, 0.  ])
    """

    _summary: Counts
    bin_edges_: list[FloatArray]

    def __init__(
        self,
        bins: str | int | ArrayLike | Sequence[Any] = "auto",
        range: Sequence[Any] | None = None,
        *,
        constant_scale: ArrayLike = 1.0,
        n_threads: int | None = None,
    ) -> None:
        self.bins = bins
        self.range = range
        self.constant_scale = constant_scale
        self.n_threads = n_threads

    def _fix_edges(self, X: FloatArray, weights: FloatArray | None) -> None:
        """Lay out empty bins for rows of positive weight; `_summarize` uses them."""
        scale = check_per_column("constant_scale", self.constant_scale, X.shape[1])
        self.bin_edges_, self._fixed_ends = choose_edges(
            self.bins, self.range, X, weights, scale, self._workers()
        )
        self._reported_outside = 0.0

    def _fit(self, X: FloatArray, weights: FloatArray | None) -> None:
        X, weights = drop_weightless(X, weights)
        self._fix_edges(X, weights)
        self._adopt(self._summarize(X, weights))

    def _update(self, X: FloatArray, weights: FloatArray | None) -> None:
        lows, highs = coverable_extremes(X, self._fixed_ends, self._workers())
        earlier = self.bin_edges_
        self.bin_edges_ = [
            edges if self._fixed_ends[j] else extend_edges(edges, lows[j], highs[j])
            for j, edges in enumerate(earlier)
        ]
        added_below = [
            np.searchsorted(self.bin_edges_[j], edges[0])
            for j, edges in enumerate(earlier)
        ]
        cells = self._summary["cells"] + np.array(added_below, dtype=np.int32)
        self._summary = {**self._summary, "cells": cells}
        super()._update(X, weights)

    def _summarize(self, X: FloatArray, weights: FloatArray | None) -> Counts:
        grid = BinGrid(self.bin_edges_)
        cells, counts, outside = grid.count(X, weights, self._workers())
        return Counts(cells=cells, counts=counts, outside=outside, n_rows=len(X))

    def _merge(self, earlier: Counts, later: Counts) -> Counts:
        grid = BinGrid(self.bin_edges_)
        cells, counts, _ = grid.tally(
            grid.pack(np.concatenate([earlier["cells"], later["cells"]])),
            np.concatenate([earlier["counts"], later["counts"]]),
        )
        return Counts(
            cells=cells,
            counts=counts,
            outside=earlier["outside"] + later["outside"],
            n_rows=earlier["n_rows"] + later["n_rows"],
        )

    def _fit_summary(self, summary: Counts) -> None:
        counts, outside = summary["counts"], summary["outside"]
        if not counts.size:
            raise ValueError(
                "range and the edges in bins must enclose at least one row of X, got "
                f"range={self.range!r} and bins={self.bins!r}."
            )
        total = float(counts.sum()) + outside
        if outside > self._reported_outside:
            warnings.warn(
                f"{100 * outside / total:.3g}% of the rows, by weight, lie outside the "
                "given range or bin edges and are left out of the histogram. Widen "
                "range or bins to include them.",
                stacklevel=2,
            )
        self._reported_outside = outside
        if total < summary["n_rows"]:
            counts = counts / total * summary["n_rows"]
            outside = outside / total * summary["n_rows"]
        self.occupied_bins_ = summary["cells"]
        self.counts_ = counts
        self.weight_outside_ = outside

    @derived
    def _table(self) -> CellTable:
        """The log density of each occupied cell."""
        log_density = np.log(self.counts_) - np.log(self.counts_.sum())
        for edges, bins in zip(self.bin_edges_, self.occupied_bins_.T, strict=True):
            log_density -= np.log(np.diff(edges))[bins]
        return CellTable(BinGrid(self.bin_edges_), self.occupied_bins_, log_density)

    @derived
    def _background(self) -> Background:
        """The background, from the counts alone so that batches do not matter."""
        centre, scale = np.empty((2, self.n_features_in_))
        for j, edges in enumerate(self.bin_edges_):
            counts = np.bincount(
                self.occupied_bins_[:, j], self.counts_, len(edges) - 1
            )
            widths = np.diff(edges)
            within_bin = widths[counts.argmax()] / np.sqrt(12)
            middles = (edges[:-1] + widths / 2)[:, None]
            column = fit_background(middles, counts.astype(np.float64), within_bin)
            centre[j] = column["centre"][0]
            scale[j] = max(column["scale"][0], within_bin)
        return Background(centre=centre, scale=scale)

    @derived
    def _lottery(self) -> BinGrid:
        """The unit interval, cut into a piece for each cell by its weight."""
        ends = np.cumsum(self.counts_)
        return BinGrid([np.append(0, ends / ends[-1])])

    def _log_density(self, X: FloatArray) -> FloatArray:
        return self._table.look_up(X, self._workers())

    def _proper_log_density(self, X: FloatArray) -> FloatArray:
        odds = self.counts_.sum() / (1 + self.weight_outside_)
        return mix_in(self._log_density(X), odds, self._background, X, self._workers())

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        lottery, tickets = self._lottery, rng.random((n_samples, 1))
        X = rng.random((n_samples, self.n_features_in_))

        def place(rows: slice) -> None:
            cells = self.occupied_bins_.take(lottery.locate(tickets[rows])[:, 0], 0)
            for j, edges in enumerate(self.bin_edges_):
                bins = cells[:, j].astype(np.intp)
                low, high = edges.take(bins), edges[1:].take(bins)
                values = low + X[rows, j] * (high - low)
                # Rounding can reach the upper edge, which belongs to the next bin.
                X[rows, j] = np.where(values < high, values, low)

        self._workers().map(place, n_samples, 10.0 * (1 + self.n_features_in_))
        return X
