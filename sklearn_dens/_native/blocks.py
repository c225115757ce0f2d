"""Bayesian blocks: the histogram with free edges that has the best penalised fit."""

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled

_SPARE = 8  # as in blocks.pyx


def best_edges(
    places: FloatArray, ranks: FloatArray, extra: float, penalty: float
) -> IndexArray:
    """Return which of the ascending `places` are edges, the two ends included.

    `ranks` counts the rows below each place. A block of n rows earns their leave-one-
    out log-likelihood, ``n log((n - 1 + extra) / width)``, less `penalty`. The time
    is quadratic in the number of places: about 10 ms for 8,000.
    """
    padded = (np.append(each, np.zeros(_SPARE)) for each in (places, ranks))
    starts = compiled("blocks").best_starts(*padded, extra, penalty)
    edges = [len(places) - 1]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return np.array(edges[::-1])
