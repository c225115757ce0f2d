"""Kernel estimates: the mean, by weight, of each partition's own estimate."""

from __future__ import annotations

import copy
import math
from functools import partial

import numpy as np
from dask.delayed import Delayed
from sklearn.base import clone

from .._data.resolution import narrowest_bandwidth
from .._data.weights import merge_duplicates
from .._kde.estimator import ParzenKDE
from .._kde.leave_one_out import describe_ties
from .._typing import FloatArray
from ._kept_rows import KeptRows
from ._partitions import Batch, CountedPartitions, for_tasks
from ._sampling import draw_sample, sample_size


def fit_kernel_estimate(estimator: ParzenKDE, data: CountedPartitions) -> None:
    """Choose the bandwidth on a sample, and leave the rows where they are."""
    has_rule = isinstance(estimator.bandwidth, str)
    size = sample_size(estimator.n_features_in_) if has_rule else 1
    rows, weights = draw_sample(data, size)
    share = len(rows) / data.n_rows
    # The sample holds each column's extremes, so this checks `bounds` for all rows.
    estimator._fit(rows, data.to_frequencies(weights) * share)
    if has_rule and share < 1:
        estimator.bandwidth_ = estimator.bandwidth_ * _narrowing(estimator, share)
    _KernelRows(estimator, data).install(estimator)


def _narrowing(fitted: ParzenKDE, share: float) -> float | FloatArray:
    """Return the ratio of a rule's bandwidth on all rows to that on a share of them."""
    factor = share ** (1 / (fitted.n_features_in_ + 4))
    deviations = fitted.bandwidth_ * fitted._axis_deviation
    if fitted.bandwidth == "sj":
        floors = [narrowest_bandwidth(x, None) for x in fitted._rows.T]
        return np.clip(floors / deviations, factor, 1)
    if fitted.bandwidth != "loo":
        return factor
    # This rule counts distinct rows. Their number grows with the sample as a power:
    # the share of them that has been seen only once.
    rows, repeats, _ = merge_duplicates(fitted._rows, None)
    factor **= np.mean(repeats == 1)
    with np.errstate(over="ignore"):
        standard = (rows - np.median(rows, axis=0)) / deviations
    # Nor does it go below the floor that ties set, such as a rounding step.
    columns = np.clip(standard, -1e100, 1e100).round(9).T
    floors = [describe_ties(x, repeats)[1] if np.ptp(x) else 0.0 for x in columns]
    return np.clip(floors, factor, 1)


class _KernelRows(KeptRows):
    def __init__(self, fitted: ParzenKDE, data: CountedPartitions) -> None:
        super().__init__(data)
        self._model = for_tasks(clone(fitted))
        self._model.bandwidth = fitted.bandwidth_.copy()

    def answer(self, method: str, queries: Delayed) -> Delayed:
        task = partial(_log_share, self._model, self.data.weight)
        return self.data.lazy_reduce(task, np.logaddexp, queries)


def _log_share(
    model: ParzenKDE, weight: float, batch: Batch, queries: FloatArray
) -> FloatArray:
    """Return the log of what one partition adds to the density."""
    if not len(queries):
        return np.empty(0)
    part = copy.copy(model).fit(batch.rows, sample_weight=batch.weights)
    return part._log_density(queries) + (math.log(batch.weight) - math.log(weight))
