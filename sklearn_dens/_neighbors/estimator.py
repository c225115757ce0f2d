"""What the nearest-neighbour estimators share."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from .._base.estimator import Estimator
from .._checks import check_flag, check_integer
from .._data.weights import total_weight
from .._native.neighbors import reach
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ..distributions._neighborhood import Neighborhood


class NeighborsEstimator(Estimator):
    """An estimator that keeps its training rows, and searches them."""

    def _remember(
        self, X: FloatArray, weights: FloatArray | None, k: int, stacklevel: int
    ) -> None:
        """Keep and index the rows; `weights` are frequencies."""
        total = total_weight(weights, len(X))
        if k > 2**62 or reach(k) > total:
            raise ValueError(
                f"n_neighbors must be at most the number of training rows (their "
                f"total weight), got {k} with n_samples = {total:g}."
            )
        if weights is not None and 1 < k <= (median := np.median(weights[weights > 0])):
            warnings.warn(
                f"The median sample_weight, {median:g}, reaches n_neighbors={k} alone, "
                "so one row often stands for all neighbours. Weights count as repeated "
                "rows: divide them by their mean, or raise n_neighbors.",
                stacklevel=stacklevel,
            )
        self._rows, self._weights, self.n_neighbors_ = X.copy(), weights, k
        self._neighborhood  # noqa: B018 (built now, so that its errors come from fit)

    @derived
    def _neighborhood(self) -> Neighborhood:
        return Neighborhood(self._rows, self._weights, self._workers())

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
        queries = self._rows if X is None else self._check_rows(X)
        k = check_integer(
            "n_neighbors",
            self.n_neighbors_ if n_neighbors is None else n_neighbors,
            high=self._neighborhood.n_rows - (X is None),
        )
        found = self._neighborhood.nearest_rows(queries, k, self._workers(), X is None)
        return (found.distances, found.rows) if with_distances else found.rows
