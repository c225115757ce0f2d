"""A kernel estimate, all but its rows, which may lie in many partitions."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._native.neighbors import MAX_VALUE
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions import Distribution
from .observations import nearest


class Recipe(NamedTuple):
    """What a fit chose.

    Attributes
    ----------
    build : callable
        Takes points, their `weights` and their `scales`, and returns the estimate.
    bandwidth : ndarray
        The estimator's ``bandwidth_``.
    scales : ndarray of shape (n_sampled,) or None
        What multiplies the bandwidth at each of the rows that chose it.
    is_mapped : bool
        Whether the kernels stand on a map of the points.
    """

    build: Callable[..., Distribution]
    bandwidth: FloatArray
    scales: FloatArray | None = None
    is_mapped: bool = False

    def borrowed_scales(self, sampled: FloatArray, X: FloatArray) -> FloatArray | None:
        """Return for each row of `X` the scale of the nearest `sampled` row."""
        if self.scales is None:
            return None
        with np.errstate(over="ignore"):
            known, rows = (
                np.clip(each / self.bandwidth, -MAX_VALUE, MAX_VALUE)
                for each in (sampled, X)
            )
        return self.scales[nearest(known, rows, 1, Workers())[0][:, 0]]
