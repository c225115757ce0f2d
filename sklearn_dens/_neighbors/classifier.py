"""The K-nearest-neighbour classifier."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, validate_data

from .._base.estimator import atomic
from .._checks import check_integer, check_option
from .._data.validation import check_sample_weight
from .._data.weights import as_frequencies, drop_weightless
from .._native.votes import Ballots, Votes
from .._persistence import derived, public
from .._typing import FloatArray
from .estimator import NeighborsEstimator

if TYPE_CHECKING:
    from typing_extensions import Self


@public("sklearn_dens")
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
        The sorted labels of the rows of positive weight.
    n_neighbors_ : int
        The K in use.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names that are all strings.

    See Also
    --------
    DensityClassifier : Bayes' rule on any density estimator.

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
        k = check_integer("n_neighbors", self.n_neighbors)
        rule = check_option("weights", self.weights, ("uniform", "distance"))
        labels = validate_data(self, y=y)
        rows = self._check_rows(X, reset=True)
        check_consistent_length(rows, labels)
        check_classification_targets(labels)
        weights = as_frequencies(check_sample_weight(sample_weight, len(rows)))
        labels, _ = drop_weightless(labels, weights)
        self.classes_ = np.unique(labels)
        self._class_indices = self.classes_.searchsorted(labels)
        self._by_distance = rule == "distance"
        self._remember(rows, weights, k, stacklevel=4)
        return self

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
        rows = self._check_rows(X)
        shape = len(rows), len(self.classes_)
        votes = Votes(shape, self.n_neighbors_, self._ballots, self._by_distance)
        return self._neighborhood.vote(rows, votes, self._workers())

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
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    @derived
    def _ballots(self) -> Ballots:
        return self._neighborhood.ballots(self._class_indices, len(self.classes_))
