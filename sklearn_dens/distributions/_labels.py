"""The labels of a categorical column, and the numbers that stand for them."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from .._data.frames import Table, split_rows
from .._data.labels import encode_labels, is_exact, label_places, with_common_dtype
from .._typing import FloatArray, IndexArray
from ._base import Distribution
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

    def read(self, cells: np.ndarray, name: str) -> np.ndarray:
        """Return the numbers for a caller's cells, with NaN for a gap."""
        return cells if self.is_numeric else encode_labels(cells, self._places)

    def write(self, x: np.ndarray) -> np.ndarray:
        """Undo `read`."""
        return x if self.is_numeric else self._labels[x.astype(np.intp)]


class Labelled(Distribution):
    """A distribution that takes and gives labels, and works with numbers for them."""

    _described: Any  # for each column, something with the methods of `Labels`
    _is_label: Any  # for each column, whether its cells are other than their numbers

    def _name_of(self, j: int) -> str:
        return Table(None, self.feature_names).name_of(j)

    def _encode(self, X: Any, columns: IndexArray) -> Any:
        if not self._is_label[columns].any():
            return X
        pairs = zip(columns, split_rows(X, len(columns)), strict=True)
        return np.column_stack(
            [self._described[j].read(x, self._name_of(j)) for j, x in pairs]
        )

    def _decode(self, rows: np.ndarray, columns: IndexArray) -> Any:
        if not self._is_label[columns].any():
            return rows
        pairs = zip(columns, rows.T, strict=True)
        cells = [self._described[j].write(x) for j, x in pairs]
        return np.column_stack(with_common_dtype(cells))


class LikeliestBatch(ListedBatch):
    """Labels that are not numbers have no mean, so the likeliest stands in for it."""

    def mean(self) -> FloatArray:
        return self._gather(self._rows, lambda each, _: each.statistics_mean.argmax())
