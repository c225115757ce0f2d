"""A kernel estimate, all but its rows, which may lie in many partitions."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._typing import FloatArray
from ..distributions import Distribution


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
