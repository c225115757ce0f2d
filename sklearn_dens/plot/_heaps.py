"""Smooth over the heaps of a table's density, which would fill a picture with ink."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._data.robust import robust_scale
from .._typing import FloatArray
from ..distributions import KernelMixture
from ._axis import Axis, positions_of, typical_step
from ._marginal import Marginal

_HEAP = 0.001  # of the draws, at one value
_MOST_HEAPS = 8  # in a column, that are drawn as they are
_POINT_MASS = 0.2  # of the draws, at a value that stays a spike in a curve
_SPIKE = 0.001  # of the width elsewhere
_WIDTH = 0.18  # of a column's scale: Scott's rule, for the draws in two columns
_STEP_WIDTH = 0.7  # of the gap between heaps; a narrower kernel leaves ripples
_RTOL = 1e-6


def without_heaps(marginal: Marginal, axes: Sequence[Axis]) -> Marginal:
    """Return the marginal, smoothed if many values of a column have their own mass."""
    draws = positions_of(axes, marginal.draws(axes))
    shown, heaps = draws[np.isfinite(draws).all(axis=1)], []
    scales = np.ones(len(shown))
    for column in shown.T:
        values, which, counts = np.unique(
            column, return_inverse=True, return_counts=True
        )
        heaps.append(values[counts > _HEAP * len(draws)])
        if len(axes) == 1:
            scales[counts[which] > _POINT_MASS * len(draws)] = _SPIKE
    widths = [_STEP_WIDTH * typical_step(x) * (len(x) > _MOST_HEAPS) for x in heaps]
    if not any(widths):
        return marginal
    spread = robust_scale(shown, None)
    kernels = KernelMixture(
        shown,
        np.maximum(widths, _WIDTH * np.where(spread > 0, spread, 1)),
        scales=scales if scales.min() < 1 else None,
        bounds=[None if axis.period else axis.ends for axis in axes],
        period=[axis.period or None for axis in axes],
        rtol=_RTOL,
    )
    return Smoothed(marginal, kernels, draws)


class Smoothed(Marginal):
    """Kernels on a marginal's draws. Its contours still hold their share of those."""

    def __init__(
        self, marginal: Marginal, kernels: KernelMixture, draws: FloatArray
    ) -> None:
        vars(self).update(vars(marginal))
        self._kernels, is_shown = kernels, np.isfinite(draws).all(axis=1)
        self._log_shown = np.log(is_shown.mean())
        self._logs = np.full(len(draws), -np.inf)
        self._logs[is_shown] = self.log_density((), draws[is_shown])

    def log_density(self, axes: Sequence[Axis], positions: FloatArray) -> FloatArray:
        return self._kernels.logpdf(positions) + self._log_shown

    def _logs_on(self, axes: Sequence[Axis]) -> FloatArray:
        return self._logs

    def _keeps_regions(self, axes: Sequence[Axis]) -> bool:
        return False
