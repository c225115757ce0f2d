"""Densities that can be fitted a batch at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import Self

from .._data.source import Batch, Source
from .density import DensityEstimator
from .estimator import atomic


class StreamingDensity(DensityEstimator, ABC):
    """A density with `partial_fit`.

    All that it needs to go on is in ``stream_``, a dictionary of plain values whose
    keys are part of the stored format.
    """

    stream_: Any

    @abstractmethod
    def _update(self, batch: Batch) -> None:
        """Add rows of positive weight to a fitted model."""

    def _start(self, batch: Batch) -> None:
        """Learn from the first batch of a stream."""
        self._fit(batch)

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
        batch = self._check_batch(
            X, y, sample_weight, reset=first, allow_zero=not first
        )
        if first:
            self._start(batch.sample())
        elif batch.weights.n_rows:
            self._update(batch.sample())
        return self


class SummaryDensity(StreamingDensity):
    """A density that depends on the data only through a summary that merges.

    The summary is its ``stream_``. It holds the weights as they were given, so that
    the batches do not matter.
    """

    @abstractmethod
    def _summarize(self, batch: Batch) -> Any:
        """Return the summary of rows of positive weight."""

    @abstractmethod
    def _merge(self, earlier: Any, later: Any) -> Any:
        """Return the summary of two batches together, changing neither."""

    @abstractmethod
    def _fit_summary(self, summary: Any) -> None:
        """Set the fitted attributes, ``stream_`` among them."""

    def _fit(self, source: Source) -> None:
        self._fit_summary(source.reduce(self._summarize, self._merge))

    def _update(self, batch: Batch) -> None:
        self._fit_summary(self._merge(self.stream_, self._summarize(batch)))
