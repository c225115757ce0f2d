"""The K-nearest-neighbour classifier."""

from __future__ import annotations

import copy

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import check_option
from .._data.frames import Table
from .._data.source import Batch, Source
from .._native.threads import blocks
from .._native.votes import Ballots, Votes
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ..distributions._neighborhood import Neighborhood
from .estimator import NeighborsEstimator
from .partitions import Offer, neighbor_query


class KNNClassifier(ClassifierMixin, NeighborsEstimator):
    r"""Classifier by the vote of the K nearest training rows.

    Bayes' rule on nearest-neighbour densities gives

    .. math:: p(C_k \mid x) = \frac{K_k}{K},

    where :math:`K_k` of the K nearest rows are in class k. Distances are Euclidean
    and exact in float64. Rows tied at the K-th distance share the remaining votes
    by weight, so the answer never depends on the order of the rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        K, in units of sample weight.
    weights : {"uniform", "distance"}, default="uniform"
        With "distance", each vote is divided by its distance, and rows at distance
        0, if there are any, decide alone.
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
        weights: str = "uniform",
        *,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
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
        self._fit(self._check_batch(X, y, sample_weight, reset=True))
        return self

    def _check_parameters(self) -> None:
        check_option("weights", self.weights, ("uniform", "distance"))

    def _fit(self, source: Source) -> None:
        self._check_k(self.n_neighbors, source)
        self.classes_ = np.asarray(source.classes)
        self.weights_ = self.weights
        if isinstance(source, Batch):
            codes = self.classes_.searchsorted(source.sample().labels)
            self._keep(source.X.copy(), source.weights.frequencies, codes)
            return
        for name in ("rows_", "row_weights_", "row_classes_"):
            self.__dict__.pop(name, None)
        blank = copy.copy(self)

        def decide(method: str, offer: Offer) -> np.ndarray:
            local = copy.copy(blank)
            local._keep(*offer[1:])
            return getattr(local, method)(
                Table(offer.queries, None, local.feature_kinds_in_)
            )

        self._partitioned = neighbor_query(
            source, self.n_neighbors_, self.n_features_in_, decide
        )

    def _keep(
        self, X: FloatArray, weights: FloatArray | None, codes: IndexArray
    ) -> None:
        self.rows_, self.row_weights_, self.row_classes_ = X, weights, codes
        self._neighborhood  # noqa: B018 (built now, so that its errors come from fit)

    @derived
    def _neighborhood(self) -> Neighborhood:  # type: ignore[override]
        return Neighborhood(self.rows_, self.row_weights_, self._workers())

    def _vote(self, X: FloatArray) -> FloatArray:
        shape, by_distance = (len(X), len(self.classes_)), self.weights_ == "distance"
        votes = Votes(shape, self.n_neighbors_, self._ballots, by_distance)
        return self._neighborhood.vote(X, votes, self._workers())

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Compute each class's share of the votes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._vote(self._check_rows(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Find the class with the most votes; of equals, the first in `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels.
        """
        rows = self._check_rows(X)
        parts = blocks(len(rows), len(self.classes_))
        winners = [self._vote(rows[part]).argmax(axis=1) for part in parts]
        return self.classes_[np.concatenate(winners)]

    @derived
    def _ballots(self) -> Ballots:
        return self._neighborhood.ballots(self.row_classes_, len(self.classes_))
