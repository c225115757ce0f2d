"""The graph of nearest neighbours, as a step of a pipeline."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import check_integer, check_option
from .._data.source import Batch
from .._persistence import derived
from ..distributions._metrics import METRICS, check_metric
from ..distributions._neighborhood import Neighborhood
from .estimator import MODES, NeighborsEstimator, check_radius
from .precomputed import PRECOMPUTED


class NeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsEstimator
):
    """Transform rows into the sparse graph of their nearest training rows.

    It is the graph of scikit-learn's ``KNeighborsTransformer`` or, with a `radius`, of
    ``RadiusNeighborsTransformer``. DBSCAN, t-SNE, Isomap and spectral clustering take
    it as precomputed input.

    Parameters
    ----------
    n_neighbors : int, default=5
        The neighbours of each row. A training row is its own nearest, so with
        ``mode="distance"`` the graph holds one more.
    radius : float, default=None
        If given, the neighbours are all rows within it, and `n_neighbors` is not used.
    mode : {"distance", "connectivity"}, default="distance"
        Whether an entry is the distance, or 1.
    metric : str, default="euclidean"
        One of those of `KNNClassifier`.
    p : float, default=2
        The power of "minkowski", from 1 to infinity.
    n_threads : int, default=None
        The most threads to use. None means all that the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_neighbors_, radius_, mode_ : int, float or None, str
        The values in use.
    effective_metric_ : str
        The metric in use.
    effective_metric_params_ : dict
        Its ``p``, or the ``center`` and ``scale`` that it learned.
    rows_ : ndarray of shape (n_samples_fit, n_features)
        The training rows.
    n_samples_fit_ : int
        Their number, and so that of the graph's columns.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names that are all strings.

    See Also
    --------
    KNNClassifier : Votes among the same neighbours.

    References
    ----------
    - Friedman, J. H., Bentley, J. L. and Finkel, R. A. (1977). An algorithm for finding
      best matches in logarithmic expected time.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_dens import NeighborsTransformer
    >>> clusters = DBSCAN(eps=1.5, min_samples=2, metric="precomputed")
    >>> pipeline = make_pipeline(NeighborsTransformer(radius=1.5), clusters)
    >>> pipeline.fit_predict([[0], [1], [2], [10], [11], [30]]).tolist()
    [0, 0, 0, 1, 1, -1]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        radius: float | None = None,
        mode: str = "distance",
        metric: str = "euclidean",
        *,
        p: float = 2,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.mode = mode
        self.metric = metric
        self.p = p
        self.n_threads = n_threads
        self.verbose = verbose

    @atomic
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Store and index the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        check_metric(self.metric, self.p, (*METRICS, PRECOMPUTED))
        if self.metric == "euclidean" and self.p != 2:  # scikit-learn's default takes p
            raise ValueError(f"p={self.p!r} needs metric='minkowski', got 'euclidean'.")
        self.mode_ = check_option("mode", self.mode, MODES)
        self.radius_ = None if self.radius is None else check_radius(self.radius)
        self.n_neighbors_ = check_integer("n_neighbors", self.n_neighbors)
        self.rows_ = self._check_input(X, self.metric, reset=True).copy()
        self.n_samples_fit_ = n = self.rows_.shape[0]
        if self.radius_ is None and self._n_listed > n:
            raise ValueError(
                f"With n_neighbors={self.n_neighbors_} and mode={self.mode_!r}, the "
                f"graph lists {self._n_listed} training rows for each, got "
                f"n_samples = {n}."
            )
        self._learn_metric(
            Batch(np.empty((n, 0)) if self.metric == PRECOMPUTED else self.rows_)
        )
        self._neighborhood.index(self._workers())
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Compute the graph from each row to its neighbours.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            The entries of each row are in order of distance; 0 is stored too.
        """
        self._check_fitted()
        if X is None:  # the graph methods would take it for the training rows
            raise ValueError("X must be rows to transform, got None.")
        if self.radius_ is not None:
            return self.radius_neighbors_graph(X, mode=self.mode_)
        return self.kneighbors_graph(X, self._n_listed, self.mode_)

    @property
    def _n_listed(self) -> int:
        return self.n_neighbors_ + (self.mode_ == "distance")

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    @derived
    def _neighborhood(self) -> Neighborhood:  # type: ignore[override]
        return self._index(self.rows_, None)
