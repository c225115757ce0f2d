"""What the nearest-neighbour estimators share."""

import warnings
from operator import add

import numpy as np
from numpy.typing import ArrayLike

from .._base.estimator import SourceEstimator
from .._checks import caller_level, check_flag, check_integer
from .._data.source import Source
from .._typing import FloatArray, IndexArray
from ..distributions._neighborhood import Neighborhood, check_n_neighbors


class NeighborsEstimator(SourceEstimator):
    """An estimator that keeps its training rows, and searches them."""

    _neighborhood: Neighborhood

    def _check_k(self, n_neighbors: int, source: Source) -> None:
        """Set ``n_neighbors_``, if the rows can supply that many."""
        weights = source.weights
        self.n_neighbors_ = k = check_n_neighbors(n_neighbors, weights.n_observations)
        if weights.total <= weights.n_rows:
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
            Euclidean distances, ascending. Only if `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions in the `X` that was fitted. At equal distances, lower first.
        """
        self._check_fitted()
        with_distances = check_flag("return_distance", return_distance)
        queries = self._neighborhood.rows if X is None else self._check_rows(X)
        k = check_integer(
            "n_neighbors",
            self.n_neighbors_ if n_neighbors is None else n_neighbors,
            high=self._neighborhood.n_rows - (X is None),
        )
        found = self._neighborhood.nearest_rows(queries, k, self._workers(), X is None)
        return (found.distances, found.rows) if with_distances else found.rows
