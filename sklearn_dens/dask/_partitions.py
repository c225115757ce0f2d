"""A source of training rows that stay in their partitions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
from dask.delayed import Delayed, delayed

from .._data.source import NO_ROWS, Batch, Source
from .._data.weights import Weights, check_sample_weight
from .._native.threads import using_threads
from .._typing import Function
from ._sampling import draw_sample, sample_size

T = TypeVar("T")


def task(function: Callable[..., Any], n_threads: int, *arguments: Any) -> Any:
    """Return a lazy function that keeps to `n_threads`, with its first `arguments`."""
    return delayed(partial(_run, partial(function, *arguments), n_threads))


def _run(function: Callable[..., T], n_threads: int, *arguments: Any) -> T:
    with using_threads(n_threads):
        return function(*arguments)


class Partitions(Source):
    """Lazy blocks of rows, labels and weights, and the function that checks them.

    Tasks have no side effects, so Dask may repeat any that a lost worker held.
    """

    def __init__(
        self,
        blocks: Sequence[tuple[Any, ...]],
        n_features: int,
        check: Callable[..., Batch],
        n_threads: int,
    ) -> None:
        self._blocks, self._n_features = blocks, n_features
        self._check, self._n_threads = check, n_threads

    @cached_property
    def _census(self) -> list[tuple[Weights, Any]]:
        """The totals and the classes of each block, which take a pass to find."""
        count = task(_count, self._n_threads, self._check)
        census = delayed(list)([count(*block) for block in self._blocks]).compute()
        _check_total(reduce(Weights.plus, [weights for weights, _ in census]))
        return census

    @property
    def weights(self) -> Weights:  # type: ignore[override]
        return reduce(Weights.plus, [weights for weights, _ in self._census])

    @property
    def classes(self) -> np.ndarray | None:
        found = [classes for _, classes in self._census if classes is not None]
        return np.unique(np.concatenate(found)) if found else None

    def lazy_reduce(
        self,
        summarize: Callable[..., Any],
        merge: Callable[..., Any],
        *shared: Delayed,
        ordered: bool = False,
    ) -> Delayed:
        """Return the total weights and ``summarize(batch, *shared)``, both merged."""
        befores = [NO_ROWS] * len(self._blocks)
        if ordered:
            counts = [weights for weights, _ in self._census[:-1]]
            befores = list(accumulate(counts, Weights.plus, initial=NO_ROWS))
        call = partial(task, _summarize, self._n_threads, self._check, summarize)
        results = [
            call(before)(*block, *shared)
            for block, before in zip(self._blocks, befores, strict=True)
        ]
        return _merged(task(_merge, self._n_threads, merge), results)

    def reduce(
        self,
        summarize: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        *,
        ordered: bool = False,
    ) -> T:
        weights, summary = self.lazy_reduce(summarize, merge, ordered=ordered).compute()
        _check_total(weights)
        return summary

    def sample(
        self,
        size: int | None = None,
        importance: Function | None = None,
    ) -> Batch:
        return draw_sample(self, size or sample_size(self._n_features), importance)


def _check_total(weights: Weights) -> None:
    if not weights.n_rows:
        raise ValueError(
            "X must hold a row of positive sample_weight, got no rows or all zeros."
        )
    check_sample_weight([weights.total], 1)  # which refuses too large a total


def _totals(batch: Batch) -> Weights:
    """Return a batch's weights without that of each row, which need not travel."""
    return batch.weights._replace(given=None)


def _count(
    check: Callable[..., Batch], X: np.ndarray, *columns: Any
) -> tuple[Weights, Any]:
    if not len(X):
        return NO_ROWS, None
    batch = check(X, *columns)
    return _totals(batch), batch.classes


def _summarize(
    check: Callable[..., Batch],
    summarize: Callable[..., T],
    before: Weights,
    X: np.ndarray,
    y: Any,
    sample_weight: Any,
    *shared: Any,
) -> tuple[Weights, T | None]:
    if not all(map(len, (X, *shared))):
        return NO_ROWS, None
    batch = check(X, y, sample_weight).sample()
    batch.before = before
    summary = summarize(batch, *shared) if len(batch.X) else None
    return _totals(batch), summary


def _merge(
    merge: Callable[[T, T], T], *parts: tuple[Weights, T]
) -> tuple[Weights, Any]:
    present = [summary for weights, summary in parts if weights.n_rows]
    return parts[0][0].plus(parts[1][0]), reduce(merge, present) if present else None


def _merged(merge: Any, results: Sequence[Delayed]) -> Delayed:
    """Merge neighbours in a fixed tree, so that the scheduler cannot change a sum."""
    if len(results) == 1:
        return results[0]
    half = len(results) // 2
    return merge(_merged(merge, results[:half]), _merged(merge, results[half:]))
