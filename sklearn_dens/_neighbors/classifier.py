"""The K-nearest-neighbour classifier."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import check_option
from .._data.frames import Table
from .._data.source import Batch, Source
from .._data.weights import check_sample_weight
from .._native.neighbors import Goal
from .._native.threads import blocks
from .._native.votes import Ballots, Votes
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ..distributions._metrics import METRICS, check_metric
from ..distributions._neighborhood import Neighborhood, check_n_neighbors
from .estimator import NeighborsEstimator
from .partitions import Offer, neighbor_query
from .precomputed import PRECOMPUTED


class KNNClassifier(ClassifierMixin, NeighborsEstimator):
    r"""Classifier by the vote of the K nearest training rows.

    Bayes' rule on nearest-neighbour densities gives

    .. math:: p(C_k \mid x) = \frac{K_k}{K},

    where :math:`K_k` of the K nearest rows are in class k. Distances are exact in
    float64. Rows tied at the K-th distance share the remaining votes by weight, so the
    answer never depends on the order of the rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        K, in units of sample weight.
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", each vote is divided by its distance, and rows at distance
        0, if there are any, decide alone. A callable takes the distances of the votes,
        one row a query, and returns what each is worth.
    metric : str, default="minkowski"
        "euclidean", "manhattan", "chebyshev" or "minkowski"; "seuclidean" or
        "mahalanobis", which `fit` learns; "haversine", for (latitude, longitude) in
        radians; "cosine"; or "precomputed", for which each `X` holds the distances
        to the training rows, as an array or a sparse graph.
    p : float, default=2
        The power of "minkowski", from 1 to infinity. At 2 it is Euclidean.
    n_threads : int, default=None
        The most threads to use. None means all that the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. One whose rows all have weight 0 has probability 0.
    n_neighbors_ : int
        The K in use.
    effective_metric_ : str
        The metric in use.
    effective_metric_params_ : dict
        Its ``p``, or the ``center`` and ``scale`` that it learned.
    weights_ : str or callable
        The rule in use.
    rows_, row_weights_, row_classes_ : ndarray
        The training rows, their frequencies (or None), and the position in `classes_`
        of the label of each that has any weight.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names that are all strings.

    See Also
    --------
    DensityClassifier : Bayes' rule on any density estimator.

    References
    ----------
    - Cover, T. and Hart, P. (1967). Nearest neighbor pattern classification.

    Examples
    --------
    >>> from sklearn_dens import KNNClassifier
    >>> model = KNNClassifier(n_neighbors=1).fit([[-1.0], [1.0]], ["left", "right"])
    >>> model.predict([[0.3]]).tolist()
    ['right']
    >>> model.predict_proba([[0.0]])  # a tie
    array([[0.5, 0.5]])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        weights: str | Callable[[FloatArray], ArrayLike] = "uniform",
        *,
        metric: str = "minkowski",
        p: float = 2,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.p = p
        self.n_threads = n_threads
        self.verbose = verbose

    @atomic
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Store and index the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen; 0 removes a row. Weights that total less
            than the number of rows of positive weight are scaled up to it.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        self._check_parameters()
        rows = self._check_input(X, self.metric, reset=True)
        weights = check_sample_weight(sample_weight, rows.shape[0])
        # A table of distances may be sparse, and nothing is learned from it.
        seen = np.empty((rows.shape[0], 0)) if self.metric == PRECOMPUTED else rows
        batch = Batch(seen, weights, self._check_labels(y, rows))
        self._learn(batch)
        codes = self.classes_.searchsorted(batch.sample().labels)
        self._keep(rows.copy(), batch.weights.frequencies, codes)
        return self

    def _check_parameters(self) -> None:
        if not callable(self.weights):
            check_option("weights", self.weights, ("uniform", "distance"))
        check_metric(self.metric, self.p, (*METRICS, PRECOMPUTED))

    def _learn(self, source: Source) -> None:
        self._check_k(self.n_neighbors, source)
        self._learn_metric(source)
        self.classes_ = np.asarray(source.classes)
        self.weights_ = self.weights

    def _fit(self, source: Source) -> None:
        """Fit rows that stay in their partitions."""
        check_option("metric, for partitioned rows,", self.metric, METRICS)
        self._learn(source)
        for name in ("rows_", "row_weights_", "row_classes_"):
            self.__dict__.pop(name, None)
        blank = copy.copy(self)

        def decide(method: str, offer: Offer) -> np.ndarray:
            local = copy.copy(blank)
            local._keep(*offer[1:])
            queries = Table(offer.queries, None, local.feature_kinds_in_)
            return getattr(local, method)(queries)

        self._partitioned = neighbor_query(
            source, Goal(self.n_neighbors_), self._metric(), self.n_features_in_, decide
        )

    def _keep(self, X: Any, weights: FloatArray | None, codes: IndexArray) -> None:
        self.rows_, self.row_weights_, self.row_classes_ = X, weights, codes
        self._neighborhood.index(self._workers())

    @derived
    def _neighborhood(self) -> Neighborhood:  # type: ignore[override]
        return self._index(self.rows_, self.row_weights_)

    @derived
    def _ballots(self) -> Ballots:
        return self._neighborhood.ballots(self.row_classes_, len(self.classes_))

    def _voter(self, X: Any) -> tuple[int, Callable[[slice], FloatArray]]:
        """Return the number of queries, and what finds the classes' shares for some."""
        workers = self._workers()
        queries, near = self._queries(X, workers), self._neighborhood
        k, ballots, own = self.n_neighbors_, self._ballots, None
        if X is None:
            own = near.own_ballots(ballots)
            check_n_neighbors(k, near.total - 1)

        def vote(part: slice) -> FloatArray:
            votes = Votes(
                (part.stop - part.start, len(self.classes_)),
                k,
                ballots,
                self.weights_,
                near.metric.to_distances,
                own and (own[0][part], own[1][part]),
            )
            return near.vote(queries[part], votes, workers)

        return queries.shape[0], vote

    def predict_proba(self, X: ArrayLike | None) -> FloatArray:
        """Compute each class's share of the votes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Rows to classify. None means the training rows, each without its own vote:
            a weight of 1, or all of its weight if that is less.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        n_queries, vote = self._voter(X)
        return vote(slice(0, n_queries))

    def predict(self, X: ArrayLike | None) -> np.ndarray:
        """Find the class with the most votes; of equals, the first in `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Rows to classify. None means the training rows, each without its own vote,
            so ``score(None, y)`` is the leave-one-out accuracy.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels.
        """
        n_queries, vote = self._voter(X)
        winners = np.empty(n_queries, dtype=np.intp)
        for part in blocks(n_queries, len(self.classes_)):
            winners[part] = vote(part).argmax(1)
        return self.classes_[winners]
