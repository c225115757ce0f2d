"""Training rows that stay in their partitions, and passes over them."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.delayed import Delayed, delayed
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._base.estimator import Estimator
from .._data.validation import check_sample_weight
from .._data.weights import drop_weightless, total_weight
from .._typing import FloatArray
from ._arrays import merged

T = TypeVar("T")
E = TypeVar("E", bound=Estimator)


def for_tasks(estimator: E) -> E:
    """Return a copy for Dask's tasks, which already keep every core busy."""
    model = copy.copy(estimator)
    state: Any = vars(model)
    if state.get("n_threads", 1) is None:
        state["n_threads"] = 1
    if "verbose" in state:
        state["verbose"] = False
    return model


class Batch(NamedTuple):
    """The checked rows of positive weight in a partition; there is at least one.

    In `CountedPartitions`, the last two fields total the partitions before it.
    """

    rows: np.ndarray
    weights: FloatArray | None
    labels: np.ndarray | None
    number: int
    rows_before: int
    weight_before: float

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return total_weight(self.weights, len(self.rows))

    @property
    def row_weights(self) -> FloatArray:
        """The weights, spelled out even if they are all 1."""
        return np.ones(len(self.rows)) if self.weights is None else self.weights


class Partitions:
    """Lazy blocks of rows, weights and labels, and the estimator that checks them.

    Tasks have no side effects, so Dask may repeat any that a lost worker held.
    """

    def __init__(self, checker: Estimator, blocks: Sequence[tuple[Any, ...]]) -> None:
        self._checker = checker
        self._blocks = [(*block, (i, 0, 0.0)) for i, block in enumerate(blocks)]

    def lazy_reduce(
        self, summarize: Callable[..., Any], merge: Callable[..., Any], *shared: Delayed
    ) -> Delayed:
        """Merge, in order, ``summarize(batch, *shared)`` of the batches, if any."""
        task = delayed(partial(_summarize_block, self._checker, summarize))
        results = [task(*block, *shared) for block in self._blocks]
        return merged(partial(_merge_present, merge), results)

    def reduce(self, summarize: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """Compute `lazy_reduce` in one pass, and check the total weight."""
        found = self.lazy_reduce(
            partial(_with_weight, summarize), partial(_merge_with_weights, merge)
        ).compute()
        if found is None:
            raise ValueError(
                "X must hold a row of positive sample_weight, got no rows or all zeros."
            )
        check_sample_weight([found[1]], 1)
        return found[0]


class CountedPartitions(Partitions):
    """Partitions after a pass that has checked and counted all their rows.

    Attributes
    ----------
    n_rows : int
        The number of rows of positive weight.
    weight : float
        The sum of their weights, as they were given.
    n_observations : float
        That sum, once the weights are frequencies.
    """

    def __init__(self, checker: Estimator, blocks: Sequence[tuple[Any, ...]]) -> None:
        super().__init__(checker, blocks)
        numbers, sizes, weights = zip(*self.reduce(_count, operator.add), strict=True)
        places = zip(
            numbers,
            accumulate(sizes[:-1], initial=0),
            accumulate(weights[:-1], initial=0.0),
            strict=True,
        )
        self._blocks = [(*blocks[place[0]], place) for place in places]
        self.n_rows, self.weight = sum(sizes), sum(weights)
        self.n_observations = float(max(self.n_rows, self.weight))

    @property
    def to_frequencies(self) -> Callable[[FloatArray], FloatArray]:
        """`as_frequencies` for any part of the weights, by the totals of all."""
        return partial(_rescale, self.weight, self.n_observations)


def _rescale(old_total: float, new_total: float, weights: FloatArray) -> FloatArray:
    return weights if old_total == new_total else weights / old_total * new_total


def _count(batch: Batch) -> list[tuple[int, int, float]]:
    return [(batch.number, len(batch.rows), batch.weight)]


def _summarize_block(
    checker: Estimator,
    summarize: Callable[..., T],
    X: np.ndarray,
    sample_weight: np.ndarray | None,
    y: np.ndarray | None,
    place: tuple[int, int, float],
    *shared: Any,
) -> T | None:
    if X.shape[0] == 0:
        return None
    checker = copy.copy(checker)  # checking records the columns; tasks may share it
    rows = checker._check_rows(X, reset=True)
    weights = check_sample_weight(sample_weight, len(rows), allow_zero=True)
    if y is not None:
        y = validate_data(checker, y=y)
        check_classification_targets(y)
        y = drop_weightless(y, weights)[0]
    rows, weights = drop_weightless(rows, weights)
    batch = Batch(rows, weights, y, *place)
    return summarize(batch, *shared) if len(batch.rows) else None


def _merge_present(
    merge: Callable[[T, T], T], earlier: T | None, later: T | None
) -> T | None:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return merge(earlier, later)


def _with_weight(summarize: Callable[[Batch], T], batch: Batch) -> tuple[T, float]:
    return summarize(batch), batch.weight


def _merge_with_weights(
    merge: Callable[[T, T], T], earlier: tuple[T, float], later: tuple[T, float]
) -> tuple[T, float]:
    return merge(earlier[0], later[0]), earlier[1] + later[1]
