"""What a kernel or neighbour estimator holds when its rows stay partitioned."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from ._partitions import CountedPartitions


class KeptRows(ABC):
    """Takes the place of an estimator's training rows, and refuses to act as them.

    So no ordinary method can answer from a part of the data, and the next ordinary
    `fit` replaces it like any other rows.
    """

    def __init__(self, data: CountedPartitions) -> None:
        self.data = data

    def install(self, estimator: Any) -> None:
        """Replace the rows that stood in while `estimator` was fitted."""
        vars(estimator).pop("_derived", None)
        estimator._rows, estimator._weights = self, None

    def split(self, X: da.Array) -> da.Array:
        """Return the queries in chunks that are small enough to answer."""
        return X

    @abstractmethod
    def answer(self, method: str, queries: Delayed) -> Delayed:
        """Apply a method to a block of checked queries, which may be empty."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "This model was fitted by sklearn_dens.dask.fit, and its training rows "
            "stay in their partitions. Use score_samples, predict or predict_proba "
            "from sklearn_dens.dask. For its own methods, or to store it, fit it on "
            "rows in memory."
        )

    __len__ = __array__ = __getitem__ = __reduce__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            self._refuse()
        raise AttributeError(name)
