"""The number of neighbours that a density takes by default."""

import math

from .._data.schema import Schema
from .._data.source import Batch
from .._data.weights import Weights

_LEAST_K = 5  # with fewer, the logarithm of the estimate is mostly noise


def automatic_k(weights: Weights, sample: Batch, schema: Schema) -> int:
    """Follow the rate of least squared error, as far as a search stays quick.

    `schema` describes `sample`, which stands for all the rows, of these `weights`.
    """
    total, n_features = weights.n_observations, sample.X.shape[1]
    size = schema.observations_among(weights)
    if schema.n_values.max() == 1:  # one point mass, whose copies all count
        size = total
    count = round(min(round(size), 1e30) ** min(4 / (n_features + 4), 0.5))
    k = max(count, min(_LEAST_K, round(size) // 2), 1) * total / size
    return int(max(min(round(k), math.floor(total), 2**62), 1))
