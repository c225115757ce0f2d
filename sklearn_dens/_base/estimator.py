"""The base classes, which keep the promises that all estimators make."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import as_generator, check_flag, check_integer
from .._data.validation import as_table, check_sample_weight
from .._data.weights import drop_weightless
from .._native.finite import all_finite, in_row_order
from .._native.threads import Workers
from .._persistence import Persistent
from .._typing import FloatArray, RandomStateLike

if TYPE_CHECKING:
    from typing_extensions import Self

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(fit: Method) -> Method:
    """Make a fitting method all or nothing.

    It runs on a shallow copy, whose state replaces the estimator's in one step.
    So the method must rebind attributes, and never change their arrays in place.
    """

    @wraps(fit)
    def fit_a_copy(self: Estimator, *args: Any, **kwargs: Any) -> Estimator:
        draft = object.__new__(type(self))
        draft.__dict__ = {**vars(self), "_derived": {}}
        fit(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return cast(Method, fit_a_copy)


class Estimator(BaseEstimator, Persistent):
    """Validation, threads and storage for every estimator in the package."""

    n_features_in_: int

    def _check_parameters(self) -> None:
        """Raise if a parameter is invalid, as far as that is known without data."""

    def _check_fitted(self) -> None:
        if "n_features_in_" not in vars(self):
            check_is_fitted(self, "n_features_in_")

    def _workers(self) -> Workers:
        """Return the threads and progress bars of one call."""
        n_threads = getattr(self, "n_threads", None)
        if isinstance(n_threads, int) and n_threads == -1:  # as for n_jobs
            n_threads = None
        elif n_threads is not None:
            n_threads = check_integer("n_threads", n_threads)
        return Workers(n_threads, check_flag("verbose", getattr(self, "verbose", 0)))

    def _check_rows(self, X: ArrayLike, *, reset: bool = False) -> np.ndarray:
        """Return finite, C-ordered float64 rows, which may be the caller's array."""
        workers = self._workers()
        return in_row_order(self._check_numbers(X, reset, workers), workers)

    def _check_numbers(self, X: ArrayLike, reset: bool, workers: Workers) -> np.ndarray:
        """Return finite rows of float64 or of integers, in any memory order."""
        if not reset:
            self._check_fitted()
        # scikit-learn's validation takes longer than scoring thousands of rows, so
        # it gets only what may need a conversion, a warning or an error.
        rows = as_table(X)
        if _is_plain(rows):
            is_float = rows.dtype.kind == "f"
            if is_float and rows.dtype != np.float64:
                rows = in_row_order(rows, workers)
            if (not is_float or all_finite(rows, workers)) and self._accept_columns(
                X, rows.shape[1], reset
            ):
                return rows
        return validate_data(self, X, reset=reset, dtype=np.float64)

    def _accept_columns(self, X: Any, n_columns: int, reset: bool) -> bool:
        """Record or match the columns, if they plainly need no warning or error."""
        names = list(getattr(X, "columns", ()))
        types = {*map(type, names)}
        if types == {int}:  # a frame's default labels are not names
            names = []
        elif types - {str} or len(set(names)) < len(names):
            return False
        if not reset:
            known = list(getattr(self, "feature_names_in_", ()))
            return n_columns == self.n_features_in_ and names == known
        self.n_features_in_ = n_columns
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)
        return True


def _is_plain(rows: Any) -> bool:
    """Return whether this is a table of ordinary numbers, and not empty."""
    return (
        type(rows) is np.ndarray
        and rows.dtype.kind in "biuf"
        and rows.itemsize <= 8
        and rows.ndim == 2
        and rows.size > 0
        and rows.flags.aligned
    )


class DensityEstimator(DensityMixin, Estimator, ABC):
    """A density: a subclass supplies the fit, the log density and the draw."""

    @abstractmethod
    def _fit(self, X: np.ndarray, weights: FloatArray | None) -> None:
        """Learn from checked rows. Weights are as given: unscaled, and maybe 0."""

    @abstractmethod
    def _log_density(self, X: np.ndarray) -> FloatArray:
        """Return the log density of checked rows."""

    @abstractmethod
    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Return independent draws."""

    def _proper_log_density(self, X: np.ndarray) -> FloatArray:
        """Return the log of a version that is positive and integrates to 1."""
        return self._log_density(X)

    @atomic
    def fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the density of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen; 0 removes a row. Weights that total less
            than the number of rows of positive weight are scaled up to it.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        self._check_parameters()
        rows = self._check_rows(X, reset=True)
        self._fit(rows, check_sample_weight(sample_weight, len(rows)))
        return self

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Compute the log density of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            The natural logarithm of the density, in the units of `X`.
        """
        return self._log_density(self._check_rows(X))

    def score(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the mean log-likelihood, which compares any two densities.

        An estimate that can be zero, or that does not integrate to 1, is scored
        by the proper version that its class describes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the mean.

        Returns
        -------
        score : float
            The mean log density of the rows. Higher is better.
        """
        rows = self._check_rows(X)
        weights = check_sample_weight(sample_weight, len(rows))
        rows, weights = drop_weightless(rows, weights)
        log_density = self._proper_log_density(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            if weights is None:
                mean = log_density.sum() / len(rows)
            else:
                weights /= weights.sum()
                mean = np.einsum("i,i", log_density, weights)
        if mean > -np.inf:
            return float(mean)
        if weights is None:  # the sum alone may have overflowed
            return float(np.sum(log_density / len(rows)))
        return -np.inf  # however light the row is

    def sample(
        self, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Draw independent rows from the density.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState, Generator or None, default=None
            Pass an integer for the same draws on every call.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The draws.
        """
        self._check_fitted()
        n_samples = check_integer("n_samples", n_samples, 0)
        return self._draw(n_samples, as_generator(random_state))
