"""Densities that can be fitted a batch at a time."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.validation import check_sample_weight
from .._data.weights import drop_weightless
from .._typing import FloatArray
from .estimator import DensityEstimator, atomic

if TYPE_CHECKING:
    from typing_extensions import Self


class StreamingDensity(DensityEstimator):
    """A density with `partial_fit`."""

    @abstractmethod
    def _update(self, X: np.ndarray, weights: FloatArray | None) -> None:
        """Add checked rows of positive weight to a fitted model."""

    @atomic
    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the density with one more batch of rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The batch.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen, on the same scale in every batch.

        Returns
        -------
        self : object
            The updated estimator. If the update fails, it is left as it was.
        """
        self._check_parameters()
        first = "n_features_in_" not in vars(self)
        rows = self._check_rows(X, reset=first)
        weights = check_sample_weight(sample_weight, len(rows), allow_zero=not first)
        rows, weights = drop_weightless(rows, weights)
        if first:
            self._start(rows, weights)
        elif len(rows):
            self._update(rows, weights)
        return self

    def _start(self, X: np.ndarray, weights: FloatArray | None) -> None:
        """Learn from the first batch of a stream."""
        self._fit(X, weights)


class SummaryDensity(StreamingDensity):
    """A density that depends on the data only through a summary that merges.

    The same three steps serve `fit`, `partial_fit` and distributed fits. A
    summary is a dictionary of plain values. It holds unscaled weights, so that
    the batches do not matter; `_fit_summary` scales small totals up.
    """

    _summary: Any

    @abstractmethod
    def _summarize(self, X: np.ndarray, weights: FloatArray | None) -> Any:
        """Return the summary of checked rows of positive weight."""

    @abstractmethod
    def _merge(self, earlier: Any, later: Any) -> Any:
        """Return the summary of two batches together, changing neither."""

    @abstractmethod
    def _fit_summary(self, summary: Any) -> None:
        """Set the fitted attributes."""

    def _adopt(self, summary: Any) -> None:
        self._summary = summary
        self._fit_summary(summary)

    def _fit(self, X: np.ndarray, weights: FloatArray | None) -> None:
        self._adopt(self._summarize(*drop_weightless(X, weights)))

    def _update(self, X: np.ndarray, weights: FloatArray | None) -> None:
        self._adopt(self._merge(self._summary, self._summarize(X, weights)))
