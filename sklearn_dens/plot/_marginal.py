"""A density of one or two columns, over the positions on their axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._data.frames import read_numbers
from .._typing import FloatArray
from ..distributions import Distribution
from ._axis import Axis, offsets_and_scales, positions_of, values_at
from ._heaps import kernels_over_heaps

_N_DRAWS = 2**15  # a share of them is then right to 0.003
_FEW_DRAWS = 2**12  # enough for a frame; scoring draws takes most of a plot's time
_FAR_OUT = 0.998  # a larger region has too few of those near its edge
_TIE = 1e-7  # nats, within which log densities are one level
_PLATEAU = 0.005  # the share of the mass at one level that a label must allow for


class Marginal:
    """A distribution as some axes show it, whatever their limits.

    Parameters
    ----------
    distribution : Distribution
        Of the columns of the axes, in the model's order and units.
    axes : list of Axis
    name : str or None
        Its class, if it is one of several.
    share : float
        The prior of that class.
    has_heaps : bool
        Whether single values may have mass, and so need smoothing over.

    Attributes
    ----------
    draws : ndarray of shape (n_draws, n_axes)
        The values of seeded draws.
    logs : ndarray
        The `log_density` of the first few; ``-inf`` if a log axis cannot show one.
    """

    def __init__(
        self,
        distribution: Distribution,
        axes: Sequence[Axis],
        name: str | None = None,
        share: float = 1.0,
        has_heaps: bool = False,
    ) -> None:
        self.name, self.share = name, share
        self._distribution, self._axes = distribution, tuple(axes)
        # With one or two columns, this order is its own inverse.
        self._order = np.argsort([axis.column for axis in axes])
        rows = read_numbers(distribution.sample(_N_DRAWS, random_state=0)).values
        offset, scale = offsets_and_scales(axes)
        self.draws = offset + scale * rows[:, self._order]
        positions = positions_of(axes, self.draws)
        is_shown = np.isfinite(positions).all(axis=1)
        self._share_shown = is_shown.mean()
        self._kernels = None
        if has_heaps:
            self._kernels = kernels_over_heaps(positions[is_shown], axes, _N_DRAWS)
        self.logs = self._score(self.draws[:_FEW_DRAWS])

    def _score(self, values: FloatArray) -> FloatArray:
        positions = positions_of(self._axes, values)
        logs = np.full(len(values), -np.inf)
        is_shown = np.isfinite(positions).all(axis=1)
        if is_shown.any():
            logs[is_shown] = self.log_density(positions[is_shown])
        return logs

    @cached_property
    def _all_logs(self) -> FloatArray:
        return self._score(self.draws)

    def draws_within(self, probability: float) -> FloatArray:
        """Return the values of draws that fill the region of this probability."""
        logs = self._all_logs if probability > _FAR_OUT else self.logs
        return self.draws[: len(logs)][logs >= _level_of(logs, probability)]

    def log_density(self, positions: FloatArray) -> FloatArray:
        """Return the log density, per unit of the positions."""
        if self._kernels is not None:
            return self._kernels.logpdf(positions) + np.log(self._share_shown)
        offset, scale = offsets_and_scales(self._axes)
        rows = ((values_at(self._axes, positions) - offset) / scale)[:, self._order]
        # Undoing a scaler or a logarithm must not round a node past a bound.
        rows = rows.clip(*self._distribution.domain.bounds.T)
        return self._distribution.logpdf(rows) + self._log_jacobian(positions)

    def _log_jacobian(self, positions: FloatArray) -> Any:
        """Return the log of the model's volume in a unit of the positions."""
        total: Any = 0.0
        for axis, column in zip(self._axes, positions.T, strict=True):
            if axis.is_log:
                total += np.log(10) * column + np.log(np.log(10))
            if not axis.is_on_a_map:
                total -= np.log(abs(axis.scale))
        return total

    def _level(self, probability: float) -> float:
        # Neither smoothing nor a log axis keeps the regions of the distribution.
        if self._kernels is not None or any(axis.is_log for axis in self._axes):
            return _level_of(self._all_logs, probability)
        anywhere = np.zeros(len(self._axes))
        log_level = self._distribution.region(probability).log_level
        return log_level + self._log_jacobian(anywhere)

    def levels(self, probabilities: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return increasing log levels, and the probability above each.

        That is the probability asked for, unless no level has it: on a plateau, or
        if too much of the mass lies below the 0 of a log axis.
        """
        enclosed = {}
        for asked in probabilities[::-1]:
            level = self._level(asked)
            if level == -np.inf:
                level, is_exact = self._all_logs[self._all_logs > level].min(), False
            else:
                is_exact = float(np.mean(abs(self.logs - level) < _TIE)) <= _PLATEAU
            level -= _TIE
            held = asked if is_exact else np.mean(self._all_logs > level).round(2)
            enclosed[level] = held
        return np.array(list(enclosed)), np.array(list(enclosed.values()))


def _level_of(logs: FloatArray, probability: float) -> float:
    """Return the log density that this share of some draws reach."""
    return float(np.quantile(logs, 1 - probability, method="lower"))
