"""The number of neighbours that a density takes by default."""

import math

import numpy as np

from .._data.robust import quantiles
from .._data.schema import Schema
from .._data.source import Batch
from .._data.weights import Weights
from .._native.distinct import find_distinct
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions._metrics import Metric
from ..distributions._neighborhood import Neighborhood

_LEAST_K = 5
_HEAP_RATIO = 10  # times the weight of the nearest other row
_MASS_SHARE = (
    0.05  # a value with more of the weight is a point mass, and keeps its peak
)
_HEAPED_QUANTILE = 0.9  # heaps that hold less than the rest are left as peaks


def automatic_k(
    weights: Weights, sample: Batch, schema: Schema, workers: Workers
) -> int:
    """Follow the rate of least squared error, as far as a search stays quick.

    `schema` describes `sample`, which stands for all the rows, of these `weights`.
    """
    total, n_features = weights.n_observations, sample.X.shape[1]
    size = min(schema.effective_size * weights.n_rows / len(sample.X), total)
    if schema.n_values.max() == 1:  # one point mass, whose copies all count
        size = total
    count = round(min(round(size), 1e30) ** min(4 / (n_features + 4), 0.5))
    k = max(count, min(_LEAST_K, round(size) // 2), 1) * total / size
    # A ball that one heaped value can fill shrinks onto it, and so owes its density to
    # the habit of reporting round numbers.
    k = max(k, 2 * _heap_weight(sample.X, sample.weights.frequencies, workers))
    return int(max(min(round(k), math.floor(total), 2**62), 1))


def _heap_weight(X: FloatArray, weights: FloatArray | None, workers: Workers) -> float:
    """Return what a heavy heap weighs, or 0 if few rows are in heaps."""
    points, copies = find_distinct(X, workers)
    totals = weights if copies is None else np.bincount(copies.labels, weights)
    if totals is None or len(points) < 2:
        return 0.0
    heavy = (totals > _HEAP_RATIO * totals.min()) & (
        totals < _MASS_SHARE * totals.sum()
    )
    if totals[heavy].sum() < (1 - _HEAPED_QUANTILE) * totals.sum():
        return 0.0
    near = Neighborhood(points, None, Metric(X.shape[1]), workers)
    beside = near.nearest_rows(points[heavy], 2, workers).rows[1::2]
    heaps = np.zeros(len(points))
    heaps[heavy] = np.where(
        totals[heavy] > _HEAP_RATIO * totals[beside], totals[heavy], 0
    )
    return float(
        quantiles(heaps[:, None], totals.astype(float), [_HEAPED_QUANTILE]).item()
    )
