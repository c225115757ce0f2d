"""The labels of a categorical column, and the numbers that stand for them."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from numbers import Real

import numpy as np

from .._data.labels import find_labels, is_exact, label_places, missing_labels
from .._typing import FloatArray, IndexArray
from ._batches import ListedBatch


class Labels:
    """Labels that are all numbers stand for themselves; any others, by their position.

    Attributes
    ----------
    values : ndarray of shape (n_labels,)
        The increasing numbers that stand for the labels.
    is_numeric : bool
        Whether those are the labels.
    """

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = values = labels
        if labels.dtype == object and all(isinstance(each, Real) for each in labels):
            values = np.array(labels.tolist())
        self.is_numeric = values.dtype == bool or is_exact(values)
        if not self.is_numeric:
            values = np.arange(len(labels))
        self.values = values.astype(float if values.dtype.kind == "f" else np.int64)
        if not np.all(self.values[:-1] < self.values[1:]):
            raise ValueError(f"Numbers in categories must increase, got {labels}.")

    def positions(self, x: FloatArray) -> IndexArray:
        """Return the place of each among `values`; the one past the end, if none."""
        places = self.values[:-1].searchsorted(x)
        return np.where(self.values[places] == x, places, len(self.values))

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return label_places(self._labels)

    def encode(self, cells: np.ndarray) -> np.ndarray:
        """Return the numbers for a caller's cells, with NaN for a gap."""
        if self.is_numeric or not len(cells):
            return cells
        x, known = np.full(len(cells), np.nan), ~missing_labels(cells)
        if known.any():
            x[known] = find_labels(cells[known], self._places)
        return x

    def decode(self, x: np.ndarray) -> np.ndarray:
        """Undo `encode`."""
        return x if self.is_numeric else self._labels[x.astype(np.intp)]


class LikeliestBatch(ListedBatch):
    """Labels that are not numbers have no mean, so the likeliest stands in for it."""

    def mean(self) -> FloatArray:
        return self._gather(self._rows, lambda each, _: each.statistics_mean.argmax())
