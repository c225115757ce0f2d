"""Smooth over the heaps of a table's density, which would fill a picture with ink."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._data.resolution import STEP_FLOOR, usual_gap
from .._data.robust import robust_scale
from .._typing import FloatArray
from ..distributions import KernelMixture
from ._axis import Axis

_HEAP = 0.001  # of the draws, at one value
_MOST_HEAPS = 8  # in a column, that are drawn as they are
_POINT_MASS = 0.2  # of the draws, at a value that stays a spike in a curve
_SPIKE = 0.001  # of the width elsewhere
_WIDTH = 0.18  # of a column's scale: Scott's rule, for the draws in two columns
_RTOL = 1e-6  # far below what a picture shows


def kernels_over_heaps(
    shown: FloatArray, axes: Sequence[Axis], n_draws: int
) -> KernelMixture | None:
    """Return kernels on the positions of draws, if many values have their own mass."""
    heaps, scales = [], np.ones(len(shown))
    for column in shown.T:
        values, which, counts = np.unique(
            column, return_inverse=True, return_counts=True
        )
        heaps.append(values[counts > _HEAP * n_draws])
        if len(axes) == 1:
            scales[counts[which] > _POINT_MASS * n_draws] = _SPIKE
    widths = [STEP_FLOOR * usual_gap(x) * (len(x) > _MOST_HEAPS) for x in heaps]
    if not any(widths):
        return None
    spread = robust_scale(shown, None)
    return KernelMixture(
        shown,
        np.maximum(widths, _WIDTH * np.where(spread > 0, spread, 1)),
        scales=scales if scales.min() < 1 else None,
        bounds=[None if axis.period else axis.ends for axis in axes],
        period=[axis.period or None for axis in axes],
        rtol=_RTOL,
    )
