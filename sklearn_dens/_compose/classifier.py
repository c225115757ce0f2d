"""Classification by one density a class and Bayes' rule."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._base.estimator import atomic
from .._checks import as_generator, check_flag, check_integer
from .._persistence import public
from .._typing import FloatArray, RandomStateLike
from .class_densities import class_densities
from .wrapper import (
    DensityMetaEstimator,
    draw_rows,
    fit_density,
    proper_log_density,
    take_rows,
    weighted_rows,
)

if TYPE_CHECKING:
    from typing_extensions import Self


@public("sklearn_dens")
class DensityClassifier(ClassifierMixin, DensityMetaEstimator):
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
        The sorted labels of the rows of positive weight.
    class_prior_ : ndarray of shape (n_classes,)
        The probability of each class.
    estimators_ : list of estimator
        The fitted density of each class.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.

    Notes
    -----
    This package's densities are used in the proper version that their `score` uses.
    Where one has `constant_scale` at its default, a column that is constant within
    a class takes its standard deviation over all classes. A kernel or a component is
    then at least as wide as the column's rounding demands, and a bin as wide as those
    of a histogram of all rows. A `DiscreteDensity` gets the `n_categories` of all rows.

    Densities compare only in the same units, so the transformers of a pipeline
    are fitted once, to all classes.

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
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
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

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        density = self._new_density()
        table = self._check_table(X, density, reset=True)
        labels = _check_labels(y, len(table))
        table, weights, kept = weighted_rows(table, sample_weight)
        self.classes_, codes = np.unique(labels[kept], return_inverse=True)
        self.class_prior_ = _check_priors(self.priors, np.bincount(codes, weights))
        members = [np.flatnonzero(codes == code) for code in range(len(self.classes_))]
        densities = class_densities(density, table, labels[kept], weights, members)

        self.estimators_ = []
        for label, rows, density in zip(
            self.classes_.tolist(), members, densities, strict=True
        ):
            part = None if weights is None else weights[rows]
            try:
                fitted = fit_density(density, take_rows(table, rows), part)
            except ValueError as error:
                raise ValueError(f"In the rows of class {label!r}: {error}") from error
            self.estimators_.append(fitted)
        return self

    def _posterior(self, X: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Return the log posterior, one row a class, and the log evidence."""
        self._check_fitted()
        table = self._check_table(X, self.estimators_[0])
        joint = np.array([proper_log_density(each, table) for each in self.estimators_])
        with np.errstate(divide="ignore"):
            log_priors = np.log(self.class_prior_)[:, None]
        joint[self.class_prior_ == 0] = -np.inf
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
        return self._posterior(X)[0].T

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
        return np.exp(self.predict_log_proba(X))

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
        most_probable = self.predict_proba(X).argmax(axis=1)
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
        return self._posterior(X)[1]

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


def _check_labels(y: ArrayLike | None, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError(
            "DensityClassifier requires y to be passed, but the target y is None."
        )
    labels = column_or_1d(y, warn=True)
    labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(labels)
    if len(labels) != n_rows:
        raise ValueError(f"y must hold {n_rows} labels, one a row, got {len(labels)}.")
    return labels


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
    return given.astype(np.float64) / given.sum(dtype=np.float64)
