"""Classification by one density a class and Bayes' rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import as_generator, check_flag, check_integer, check_option
from .._data.frames import Table, concatenate_rows
from .._native.blas import serial_blas
from .._native.threads import blocks
from .._typing import FloatArray, RandomStateLike
from ..distributions import KernelMixture
from .any_density import draw_rows, takes_labels
from .calibration import calibrate
from .class_densities import ClassDensities
from .exponents import compress
from .wrapper import DensityWrapper

_BLOCK_SCORES = 2**21  # rows times classes: each array of a block takes 16 MB


class DensityClassifier(ClassifierMixin, DensityWrapper):
    r"""A generative classifier: one density for each class, and Bayes' rule.

    .. math:: p(k \mid x) = \frac{p(x \mid k)\, p(k)}{\sum_j p(x \mid j)\, p(j)}

    A row that no class can produce gets the priors.

    Parameters
    ----------
    estimator : estimator, default=None
        Any density with `fit` and `score_samples`, or a pipeline or parameter search
        that ends in one. By default ``ParzenKDE()``, or `TableDensity` if `X` has gaps
        or categories.
    priors : array-like of shape (n_classes,), default=None
        The probability of each class, in the order of `classes_`. By default, its
        share of the training weight.
    calibrate : bool or "auto", default="auto"
        Whether to temper Bayes' rule on held-out rows, so that the probabilities can be
        believed; see the notes. "auto" does so for the default density alone.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. One whose rows all have weight 0 has probability 0.
    class_prior_ : ndarray of shape (n_classes,)
        The probability of each class.
    estimators_ : list of estimator
        The fitted density of each class; None for one without weight.
    exponents_ : ndarray of shape (1,) or (2,), or None
        With calibration, what multiplies the evidence of `estimators_`, and that of
        `pooled_densities_`.
    pooled_densities_ : list of KernelMixture, or None
        With the default kernel estimate, a second one for each class that has weight.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.

    Notes
    -----
    This package's densities are used in the proper version that their `score` uses.
    Their `resolution`, `constant_scale` and `n_categories`, where left to the data,
    come from the rows of all classes. A column that is constant in one class is narrow
    there, as far as its rows show it and the other classes differ.

    Calibration compresses each class's lead in log density, and multiplies it by an
    exponent that up to four more fits choose. The default kernel estimate also consults
    a kernel that all classes share, shaped by the covariance within them. `sample` and
    `score_samples` use `estimators_` alone.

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

    exponents_: FloatArray | None
    pooled_densities_: list[KernelMixture] | None

    def __init__(
        self,
        estimator: Any = None,
        priors: ArrayLike | None = None,
        *,
        calibrate: bool | str = "auto",
    ) -> None:
        self.estimator = estimator
        self.priors = priors
        self.calibrate = calibrate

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
        if isinstance(self.calibrate, str):
            check_option("calibrate, if not a boolean,", self.calibrate, ["auto"])
            calibrates = self.estimator is None
        else:
            calibrates = check_flag("calibrate", self.calibrate)
        density = self._new_density(X)
        data = self._check_training(X, density, sample_weight, params)
        labels: Any = self._check_labels(y, data.table.values)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        totals = np.bincount(codes, data.weights)
        self.class_prior_ = _check_priors(self.priors, totals)
        data, kept = data.with_weight()
        codes = codes[kept]
        densities = ClassDensities(density, data, self.classes_, codes)
        self.estimators_ = densities.fit(data, codes)
        self._record_units(self._any_estimator(), data.table)
        self.exponents_, self.pooled_densities_ = None, None
        if calibrates and np.count_nonzero(totals) > 1:
            pooled = self.estimator is None and not takes_labels(density)
            with serial_blas(self.n_features_in_):
                self.exponents_, self.pooled_densities_ = calibrate(
                    densities, data, codes, self._log_likelihoods, pooled=pooled
                )
        return self

    def _any_estimator(self) -> Any:
        return self.estimators_[self.class_prior_.argmax()]

    def _in_blocks(
        self, X: ArrayLike, answer: Callable[[Table], np.ndarray]
    ) -> np.ndarray:
        """Join the answers for blocks of rows, so that memory stays small."""
        self._check_fitted()
        table = self._check_table(X, self._any_estimator())
        first, *others = blocks(len(table.values), len(self.classes_), _BLOCK_SCORES)
        head = answer(table.take(first) if others else table)
        result = np.empty((len(table.values), *head.shape[1:]), head.dtype)
        result[first] = head
        for rows in others:
            result[rows] = answer(table.take(rows))
        return result

    def _class_scores(self, table: Table) -> tuple[np.ndarray, FloatArray]:
        """Return the classes that have a density, and its log at each row."""
        present = np.array([each is not None for each in self.estimators_])
        fitted = [each for each in self.estimators_ if each is not None]
        return present, np.array(
            [self._log_likelihoods(each, table) for each in fitted]
        )

    def _log_evidence(self, table: Table) -> FloatArray:
        present, scores = self._class_scores(table)
        with np.errstate(divide="ignore"):
            return logsumexp(scores + np.log(self.class_prior_[present, None]), axis=0)

    def _log_posterior(self, table: Table) -> FloatArray:
        present, scores = self._class_scores(table)
        if self.exponents_ is not None:
            evidence = self.exponents_[0] * compress(scores)
            if self.pooled_densities_ is not None:
                pooled = [
                    each.marginal_logpdf(table.values)
                    for each in self.pooled_densities_
                ]
                evidence += self.exponents_[1] * compress(np.array(pooled))
            scores = np.where(scores > -np.inf, evidence, -np.inf)
        joint = np.full((len(present), scores.shape[1]), -np.inf)
        joint[present] = scores
        joint[self.class_prior_ == 0] = -np.inf
        # Shift first: far from the data, a log prior would be lost to rounding.
        best = joint.max(axis=0)
        joint -= np.where(best == -np.inf, 0, best)
        joint[:, best == -np.inf] = 0
        with np.errstate(divide="ignore"):
            joint += np.log(self.class_prior_)[:, None]
        joint -= np.log(np.exp(joint).sum(axis=0))
        return joint.T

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
        return self._in_blocks(X, self._log_posterior)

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
        return self._in_blocks(X, lambda rows: np.exp(self._log_posterior(rows)))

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
        most_probable = self._in_blocks(
            X, lambda rows: np.exp(self._log_posterior(rows)).argmax(axis=1)
        )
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
        return self._in_blocks(X, self._log_evidence)

    def sample(
        self,
        n_samples: int = 1,
        random_state: RandomStateLike = None,
        *,
        return_y: bool = False,
    ) -> Any:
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
            The draws; a frame, if the densities draw frames.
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
        X = concatenate_rows(parts or [np.empty((0, self.n_features_in_))], order)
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
