"""Training rows, wherever they are held. A fit sees them only through a `Source`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from .._typing import FloatArray, Function
from .weights import Weights

T = TypeVar("T")

NO_ROWS = Weights()


class Source(ABC):
    """Checked rows, which can be summarised or sampled."""

    weights: Weights

    @property
    @abstractmethod
    def classes(self) -> np.ndarray | None:
        """The distinct labels, those of rows without weight too; None if none."""

    @abstractmethod
    def reduce(
        self,
        summarize: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        *,
        ordered: bool = False,
    ) -> T:
        """Merge, in order, the summaries of batches of rows of positive weight.

        If `ordered`, each batch knows the weights `before` it.
        """

    @abstractmethod
    def sample(
        self,
        size: int | None = None,
        importance: Function | None = None,
    ) -> Batch:
        """Return rows of positive weight, with weights that stand for all the rows.

        These are all of them if they are in memory, or no more than `size`, which is
        by default what one process can work on. They include each column's extremes.
        `importance` gives each row a factor of at least 1 on its chance.
        """


class Batch(Source):
    """Rows in memory, with their weights as given, which may be 0, and any labels."""

    def __init__(
        self,
        X: np.ndarray,
        weights: FloatArray | None = None,
        labels: Any = None,
        before: Weights = NO_ROWS,
    ) -> None:
        self.X, self.labels, self.before = X, labels, before
        self.weights = Weights.of(weights, len(X))

    @property
    def classes(self) -> np.ndarray | None:
        return None if self.labels is None else np.unique(self.labels)

    def reduce(
        self,
        summarize: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        *,
        ordered: bool = False,
    ) -> T:
        return summarize(self.sample())

    def sample(self, size: int | None = None, importance: Any = None) -> Batch:
        if self.weights.n_rows == len(self.X):
            return self
        kept = self.weights.each > 0
        labels = None if self.labels is None else self.labels[kept]
        return Batch(self.X[kept], self.weights.each[kept], labels, self.before)


class PartitionedQuery(NamedTuple):
    """How a model whose rows stay in their `source` answers a block of queries.

    Attributes
    ----------
    source : Source
    summarize : callable
        Takes a batch and the queries, and returns what that batch has to say.
    merge : callable
        Joins two such results.
    finish : callable
        Takes the name of the estimator's method and the joined result; answers.
    values_per_query : float
        The size of a result, by which large blocks of queries are split.
    """

    source: Source
    summarize: Callable[[Batch, FloatArray], Any]
    merge: Callable[[Any, Any], Any]
    finish: Callable[[str, Any], np.ndarray]
    values_per_query: float = 1.0

    def refuse(self) -> NoReturn:
        """Raise, for a method that needs the rows at hand."""
        raise NotImplementedError(
            "This model was fitted by sklearn_dens.dask.fit, and its training rows "
            "stay in their partitions. Use score_samples, predict or predict_proba "
            "from sklearn_dens.dask. For its own methods, or to store it, fit it on "
            "rows in memory."
        )

    def __reduce__(self) -> NoReturn:
        self.refuse()
