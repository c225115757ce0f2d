"""The histogram as a density."""

import warnings
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .._base.streaming import SummaryDensity
from .._checks import caller_level
from .._data.resolution import CELL_DEVIATION
from .._data.robust import median_and_scale
from .._data.source import Batch, Source
from .._data.weights import Weights
from .._native.histogram import BinGrid, Cells
from .._persistence import derived
from .._typing import FloatArray
from ..distributions import Distribution, Histogram, Mixture
from ..distributions._background import Background
from .bins import check_bins, check_range, choose_edges, coverable_extremes
from .edges import extend_edges


class Counts(TypedDict):
    """The unscaled weight of some rows in each occupied cell, and in no cell."""

    cells: Cells
    counts: FloatArray
    outside: float
    n_rows: int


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
        "sturges"; it takes copies and weights for no more than they are worth, and
        on rounded data it makes each bin a whole number of steps. A
        rule makes at most 4,096 equal bins, around the median, and beyond them
        each bin is twice as wide as the one before.
    range : (float, float) or one such pair or None a column, default=None
        The outer edges; by default, those of the data. Ignored where `bins` gives
        edges.
    resolution : "auto", float or one a column, default="auto"
        The step to which each column was recorded; 0 is exact.
    constant_scale : "auto", float or one a column, default="auto"
        The standard deviation of the single bin that a constant column gets, unless
        its `resolution` is given; "auto" is 1.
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
    distribution_ : Histogram
        The fitted distribution.
    resolution_ : ndarray of shape (n_features,) or None
        The step of each column; None if the fit had no use for it.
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

    References
    ----------
    - Scott, D. W. (2015). *Multivariate Density Estimation*, chapter 3.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens import HistogramDensity
    >>> histogram = HistogramDensity(bins=[0, 1, 3]).fit([[0.2], [0.7], [1], [2.5]])
    >>> np.exp(histogram.score_samples([[0.5], [2], [4]]))
    array([0.5 , 0.25, 0.  ])
    """

    bin_edges_: list[FloatArray]
    resolution_: FloatArray | None

    def __init__(
        self,
        bins: str | int | ArrayLike | Sequence[Any] = "auto",
        range: Sequence[Any] | None = None,
        *,
        resolution: Any = "auto",
        constant_scale: Any = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.bins = bins
        self.range = range
        self.resolution = resolution
        self.constant_scale = constant_scale
        self.n_threads = n_threads

    def _fit(self, source: Source) -> None:
        bins = check_bins(self._by_position("bins", "auto"), self.n_features_in_)
        ranges = check_range(self._by_position("range"), self.n_features_in_)
        rules = [entry for entry in bins if isinstance(entry, str)]
        sample = source.sample(None if rules else 1)  # and the extremes
        if "stone" in rules and len(sample.X) < source.weights.n_rows:
            raise ValueError(  # it would take the noise of the sample for detail
                "bins='stone' needs all rows in one process, got "
                f"{source.weights.n_rows} of them. Use another rule, a number of bins, "
                "or edges."
            )
        given = sample.weights.given
        weights = None if given is None else source.weights.scale_up(given)
        schema = self._schema(sample.X, weights)
        self.resolution_, evidence = None, 1.0
        if "auto" in rules:
            size = schema.observations_among(source.weights)
            evidence = size / source.weights.n_observations
            self.resolution_ = schema.resolution
        self.bin_edges_, fixed = choose_edges(
            bins, ranges, sample.X, weights, schema, evidence, self._workers()
        )
        self.stream_ = {"fixed_ends": fixed, "outside": 0.0}
        super()._fit(source)

    def _update(self, batch: Batch) -> None:
        fixed = self.stream_["fixed_ends"]
        lows, highs = coverable_extremes(batch.X, fixed, self._workers())
        earlier = self.bin_edges_
        self.bin_edges_ = [
            edges if fixed[j] else extend_edges(edges, lows[j], highs[j])
            for j, edges in enumerate(earlier)
        ]
        added_below = [
            np.searchsorted(self.bin_edges_[j], edges[0])
            for j, edges in enumerate(earlier)
        ]
        cells = self.stream_["cells"] + np.array(added_below, dtype=np.int32)
        self.stream_ = {**self.stream_, "cells": cells}
        super()._update(batch)

    def _summarize(self, batch: Batch) -> Counts:
        X, weights = batch.X, batch.weights.given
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
        if outside > self.stream_["outside"]:
            warnings.warn(
                f"{100 * outside / total:.3g}% of the rows, by weight, lie outside the "
                "given range or bin edges and are left out of the histogram. Widen "
                "range or bins to include them.",
                stacklevel=caller_level(),
            )
        self.stream_ = {**self.stream_, **summary}
        weights = Weights(summary["n_rows"], total)
        self.occupied_bins_, self.counts_ = summary["cells"], weights.scale_up(counts)
        self.weight_outside_ = weights.scale_up(outside)
        self._store(Histogram._from_counts(self.bin_edges_, summary["cells"], counts))

    @derived
    def _proper(self) -> Distribution:  # type: ignore[override]
        """The histogram, and a background that depends on its counts alone."""
        centre, scale = np.empty((2, self.n_features_in_))
        for j, edges in enumerate(self.bin_edges_):
            widths = np.diff(edges)
            counts = np.bincount(self.occupied_bins_[:, j], self.counts_, len(widths))
            middles = (edges[:-1] + widths / 2)[:, None]
            (centre[j],), (spread,) = median_and_scale(middles, counts.astype(float))
            scale[j] = max(spread, widths[counts.argmax()] * CELL_DEVIATION)
        parts = self.distribution_, Background(centre, scale, self.distribution_.domain)
        return Mixture([self.counts_.sum(), 1 + self.weight_outside_], parts)
