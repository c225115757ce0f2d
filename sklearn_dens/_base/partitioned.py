"""Fit an estimator to rows that are not in memory, and ask one that left them there."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data.source import Batch, PartitionedQuery, Source
from .._native.threads import using_threads
from .estimator import Estimator, SourceEstimator, atomic


@atomic
def fit_source(estimator: SourceEstimator, make: Callable[..., Source], X: Any) -> None:
    """Fit ``make(n_features, check, n_threads)``: rows of the shape and dtype of `X`.

    ``check(X, y, sample_weight)`` turns a part of them into a `Batch`.
    """
    estimator._check_parameters()
    estimator._check_rows(np.zeros((1, X.shape[1]), X.dtype), reset=True)
    blank = clone(estimator)

    def check(*data: Any) -> Batch:
        return copy.copy(blank)._check_batch(*data, reset=True, allow_zero=True)

    with using_threads(1):  # unless the estimator asks for more
        n_threads = estimator._workers().n_threads
    estimator._fit(make(X.shape[1], check, n_threads))


def partitioned_query(
    estimator: Estimator,
) -> tuple[PartitionedQuery, Callable[[Any], np.ndarray]] | None:
    """Return how a model answers from partitioned rows, and its check of queries."""
    if estimator._partitioned is None:
        return None
    model = copy.copy(estimator)
    return model.__dict__.pop("_partitioned"), model._check_rows
