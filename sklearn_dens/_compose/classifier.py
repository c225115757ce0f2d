"""Classification by one density a class and Bayes' rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import as_generator, check_flag, check_integer
from .._data.frames import Table
from .._native.threads import blocks
from .._typing import FloatArray, RandomStateLike
from .any_density import draw_rows, fit_density, log_likelihoods
from .class_densities import share_between_classes
from .wrapper import DensityWrapper


class DensityClassifier(ClassifierMixin, DensityWrapper):
    r"""A generative classifier: one density for each class, and Bayes' rule.

    .. math:: p(k \mid x) = \frac{p(x \mid k)\, p(k)}{\sum_j p(x \mid j)\, p(j)}

    A row that no class can produce gets the priors.

    Parameters
    ----------
    estimator : estimator, default=None
        Any density with `fit` and `score_samples`, or a pipeline or parameter search
        that ends in one. By default, ``ParzenKDE()``.
    priors : array-like of shape (n_classes,), default=None
        The probability of each class, in the order of `classes_`. By default, its
        share of the training weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. One whose rows all have weight 0 has probability 0.
    class_prior_ : ndarray of shape (n_classes,)
        The probability of each class.
    estimators_ : list of estimator
        The fitted density of each class; None for one without weight.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.

    Notes
    -----
    This package's densities are used in the proper version that their `score` uses.
    Its `resolution`, `constant_scale` and `n_categories`, where left to the data, come
    from the rows of all classes.

    Densities compare only in the same units, so the transformers of a pipeline
    are fitted once, to all classes.

    References
    ----------
    - Hastie, T., Tibshirani, R. and Friedman, J. (2009). *The Elements of Statistical
      Learning*, section 6.6.

    Examples
    --------
    >>> from sklearn_dens import DensityClassifier
    >>> X, y = [[0.0], [0.5], [1.0], [4.0], [4.5], [6.0]], ["a"] * 3 + ["b"] * 3
    >>> DensityClassifier().fit(X, y).predict([[0.8], [5.0]]).tolist()
    ['a', 'b']
    """

    def __init__(self, estimator: Any = None, priors: ArrayLike | None = None) -> None:
        self.estimator = estimator
        self.priors = priors

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Estimate the density of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen; 0 removes a row. A density that takes no
            weights gets repeated rows, and so needs whole numbers.
        **params : dict
            Metadata for the density's `fit`, such as the ``groups`` of a search.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        density = self._new_density()
        data, kept = self._check_training(X, density, sample_weight, params)
        n_rows = len(data.table.values) if isinstance(kept, slice) else len(kept)
        labels: Any = self._check_labels(y, range(n_rows))
        self.classes_, codes = np.unique(labels, return_inverse=True)
        totals = np.bincount(codes[kept], data.weights, len(self.classes_))
        self.class_prior_ = _check_priors(self.priors, totals)
        share_between_classes(density, data, labels[kept])

        self.estimators_: list[Any] = []
        for code, label in enumerate(self.classes_.tolist()):
            rows = np.flatnonzero(codes[kept] == code)
            try:
                fitted = fit_density(density, data.take(rows)) if len(rows) else None
            except ValueError as error:
                raise ValueError(f"In the rows of class {label!r}: {error}") from error
            self.estimators_.append(fitted)
        return self

    def _in_blocks(self, X: ArrayLike, finish: Callable[..., np.ndarray]) -> np.ndarray:
        """Join ``finish(*posterior)`` of blocks of rows, so that memory stays small."""
        self._check_fitted()
        table = self._check_table(X, self.estimators_[self.class_prior_.argmax()])
        first, *others = blocks(len(table.values), len(self.classes_), 2**21)
        head = finish(*self._posterior(table.take(first) if others else table))
        result = np.empty((len(table.values), *head.shape[1:]), head.dtype)
        result[first] = head
        for rows in others:
            result[rows] = finish(*self._posterior(table.take(rows)))
        return result

    def _posterior(self, table: Table) -> tuple[FloatArray, FloatArray]:
        """Return the log posterior, one row a class, and the log evidence."""
        joint = np.full((len(self.classes_), len(table.values)), -np.inf)
        for code in np.flatnonzero(self.class_prior_):
            joint[code] = log_likelihoods(self.estimators_[code], table)
        with np.errstate(divide="ignore"):
            log_priors = np.log(self.class_prior_)[:, None]
        # Shift first: far from the data, a log prior would be lost to rounding.
        best = joint.max(axis=0)
        impossible = best == -np.inf
        joint -= np.where(impossible, 0, best)
        joint[:, impossible] = 0
        joint += log_priors
        log_total = np.log(np.exp(joint).sum(axis=0))
        joint -= log_total
        return joint, best + log_total

    def predict_log_proba(self, X: ArrayLike) -> FloatArray:
        """Compute the log probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_probability : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._in_blocks(X, lambda logs, _: logs.T)

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        probability : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._in_blocks(X, lambda logs, _: np.exp(logs.T))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Find the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels.
        """
        most_probable = self._in_blocks(X, lambda logs, _: np.exp(logs).argmax(axis=0))
        return self.classes_[most_probable]

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Compute the log evidence: the log density of each row, over all classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            Low for a row unlike every class.
        """
        return self._in_blocks(X, lambda _, log_evidence: log_evidence)

    def sample(
        self,
        n_samples: int = 1,
        random_state: RandomStateLike = None,
        *,
        return_y: bool = False,
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Draw independent rows: a class by its prior, then a row from its density.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState, Generator or None, default=None
            Pass an integer for the same draws on every call.
        return_y : bool, default=False
            Whether to return the labels too.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The draws.
        y : ndarray of shape (n_samples,)
            Their classes, if `return_y`.
        """
        self._check_fitted()
        n_samples = check_integer("n_samples", n_samples, 0)
        rng = as_generator(random_state)
        counts = rng.multinomial(n_samples, self.class_prior_)
        parts = [
            draw_rows(density, int(count), rng)
            for density, count in zip(self.estimators_, counts, strict=True)
            if count
        ]
        order = rng.permutation(n_samples)
        X = np.concatenate(parts or [np.empty((0, self.n_features_in_))]).take(order, 0)
        if check_flag("return_y", return_y):
            return X, self.classes_.repeat(counts)[order]
        return X


def _check_priors(priors: ArrayLike | None, class_weights: np.ndarray) -> FloatArray:
    if priors is None:
        return class_weights / class_weights.sum()
    given = np.asarray(priors)
    if not (
        given.dtype.kind in "iuf"
        and given.shape == class_weights.shape
        and np.all(given >= 0)
        and abs(given.sum() - 1) < 1e-5
    ):
        raise ValueError(
            f"priors must be {len(class_weights)} non-negative numbers, one a class, "
            f"that sum to 1, got {priors!r}."
        )
    shares = np.where(class_weights > 0, given, 0).astype(np.float64)
    if not shares.any():
        raise ValueError(f"priors must allow a class that has rows, got {priors!r}.")
    return shares / shares.sum()
