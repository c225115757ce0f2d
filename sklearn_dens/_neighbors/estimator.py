"""What the nearest-neighbour estimators share."""

import math
import warnings
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.utils import Tags, check_array

from .._base.estimator import SourceEstimator
from .._checks import (
    caller_level,
    check_flag,
    check_integer,
    check_number,
    check_option,
)
from .._data.frames import read_numbers
from .._data.source import Source
from .._gaussian.floor import floor_covariance
from .._gaussian.moments import column_variances, merge, summarize
from .._native.listing import RadiusQuery, RowLists
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ..distributions._metrics import LEARNED, Metric, check_metric, make_metric
from ..distributions._neighborhood import Neighborhood, check_n_neighbors
from .precomputed import PRECOMPUTED, TableNeighborhood, check_table

MODES = ("connectivity", "distance")


class NeighborsEstimator(SourceEstimator):
    """An estimator that keeps its training rows, and searches them."""

    n_neighbors: int | str
    metric: str
    p: float
    _neighborhood: Neighborhood

    def _check_k(self, n_neighbors: Any, source: Source) -> None:
        """Set ``n_neighbors_``, if the rows can supply that many."""
        weights = source.weights
        self.n_neighbors_ = k = check_n_neighbors(n_neighbors, weights.n_observations)
        if weights.total <= weights.n_rows or self.n_neighbors == "auto":
            return
        median = np.median(
            source.reduce(lambda batch: [np.median(batch.weights.each)], add)
        )
        if 1 < k <= median:
            warnings.warn(
                f"The median sample_weight, {median:g}, reaches n_neighbors={k} alone, "
                "so one row often stands for all neighbours. Weights count as repeated "
                "rows: divide them by their mean, or raise n_neighbors.",
                stacklevel=caller_level(),
            )

    def _learn_metric(self, source: Source) -> None:
        self.effective_metric_ = name = self.metric
        self.effective_metric_params_: dict[str, Any] = {}
        if name == "minkowski":
            self.effective_metric_params_ = {"p": check_metric(name, self.p)}
        elif name in LEARNED:
            self.effective_metric_params_ = _learn_scale(
                source, name == "seuclidean", self._constant_scale(), self._workers()
            )

    def _metric(self) -> Metric:
        name, params = self.effective_metric_, self.effective_metric_params_
        return make_metric(name, self.n_features_in_, **params)

    def _index(self, X: Any, weights: FloatArray | None) -> Neighborhood:
        if self.effective_metric_ == PRECOMPUTED:
            return TableNeighborhood(X, weights, Metric(0), self._workers())
        return Neighborhood(X, weights, self._metric(), self._workers())

    def _check_input(self, X: Any, metric: str, reset: bool = False) -> Any:
        """Return checked rows, or a checked table of distances, which may be sparse."""
        if metric != PRECOMPUTED:
            return self._check_rows(X, reset=reset)
        table = read_numbers(X)
        values = check_array(table.values, "csr", dtype=np.float64, order="C")
        self._match_columns(X, table._replace(values=values), reset)
        return check_table(values, square=reset)

    def _queries(self, X: Any, workers: Workers) -> Any:
        """Return queries as the search takes them; None means the training rows."""
        self._check_fitted()
        near = self._neighborhood
        rows = near.rows if X is None else self._check_input(X, self.effective_metric_)
        return near.metric.embed(rows, workers)

    def _nearest(self, X: Any, n_neighbors: int | None) -> RowLists:
        workers = self._workers()
        queries, near = self._queries(X, workers), self._neighborhood
        k = self.n_neighbors_ if n_neighbors is None else n_neighbors
        k = check_integer("n_neighbors", k, high=near.n_rows - (X is None))
        return near.nearest_rows(queries, k, workers, X is None)

    def _within(self, X: Any, radius: Any) -> RadiusQuery:
        workers = self._workers()
        queries = self._queries(X, workers)
        radius = check_radius(
            getattr(self, "radius_", None) if radius is None else radius
        )
        return self._neighborhood.rows_within(queries, radius, workers, X is None)

    def _graph(self, found: RowLists, mode: str) -> Any:
        values = found.distances
        if mode == "connectivity":
            values.fill(1)
        shape = len(found.starts) - 1, self._neighborhood.rows.shape[0]
        as_array = get_config().get("sparse_interface") == "sparray"
        graph = csr_array if as_array else csr_matrix
        # Many of scikit-learn's routines take only 32-bit indices.
        dtype = np.int32 if max(*shape, len(values)) < 2**31 else np.int64
        indices = found.rows.astype(dtype, copy=False), found.starts.astype(dtype)
        return graph((values, *indices), shape=shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.sparse = inputs.positive_only = (
            self.metric == PRECOMPUTED
        )
        return tags

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[FloatArray, IndexArray] | IndexArray:
        """Find the training rows that are nearest to each row, exactly.

        This counts rows, not weight. Rows of weight 0 are never returned.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            The queries. None means the training rows, none of which is then its
            own neighbour.
        n_neighbors : int, default=None
            The number of neighbours; by default `n_neighbors_`.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Ascending. Only if `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions in the `X` that was fitted. At equal distances, lower first.
        """
        with_distances = check_flag("return_distance", return_distance)
        found = self._nearest(X, n_neighbors)
        rows = found.rows.reshape(-1, found.starts[1])
        return (found.distances.reshape(rows.shape), rows) if with_distances else rows

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Find the training rows that are within a distance of each row, exactly.

        Rows of weight 0 are never returned. A result that the machine's memory could
        not hold is refused with a ``ValueError``.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            The queries. None means the training rows, none of which is then its
            own neighbour.
        radius : float, default=None
            The greatest distance. It must be given, unless the estimator has one.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Ignored: the results are always sorted.

        Returns
        -------
        distances : ndarray of shape (n_queries,), of arrays
            Ascending. Only if `return_distance`.
        indices : ndarray of shape (n_queries,), of arrays
            Positions in the `X` that was fitted. At equal distances, lower first.
        """
        with_distances = check_flag("return_distance", return_distance)
        found = self._within(X, radius).as_arrays(with_distances)
        return (found[0], found[1]) if with_distances else found[0]

    def kneighbors_graph(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> Any:
        """Compute `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            The queries, as for `kneighbors`.
        n_neighbors : int, default=None
            The number of neighbours; by default `n_neighbors_`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an entry is 1, or the distance; a distance of 0 is stored too.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            The entries of each row are in order of distance.
        """
        check_option("mode", mode, MODES)
        return self._graph(self._nearest(X, n_neighbors), mode)

    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Compute `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            The queries, as for `radius_neighbors`.
        radius : float, default=None
            The greatest distance. It must be given, unless the estimator has one.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an entry is 1, or the distance; a distance of 0 is stored too.
        sort_results : bool, default=False
            Ignored: the results are always sorted.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            The entries of each row are in order of distance.
        """
        check_option("mode", mode, MODES)
        return self._graph(self._within(X, radius).as_lists(), mode)


def check_radius(radius: Any) -> float:
    """Return a distance from 0 to infinity."""
    is_infinite = isinstance(radius, float) and radius == math.inf
    return radius if is_infinite else check_number("radius", radius, 0)


def _learn_scale(
    source: Source, diagonal: bool, constant_scale: FloatArray, workers: Workers
) -> dict[str, FloatArray]:
    """Return the mean and the root of the covariance, with N - 1 as SciPy has it."""
    moments = source.reduce(
        lambda batch: summarize(
            batch.X, batch.weights.given, workers, diagonal=diagonal
        ),
        merge,
    )
    n = source.weights.n_observations
    covariance = moments["covariance"] * (n / (n - 1) if n > 1 else 1)
    variances = column_variances({**moments, "covariance": covariance}, constant_scale)
    root = (
        np.sqrt(variances) if diagonal else floor_covariance(covariance, variances).root
    )
    return {"center": moments["mean"], "scale": root}
