"""A density of one or two columns, over the positions on their axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.frames import read_numbers
from .._typing import FloatArray
from ..distributions import Distribution
from ._axis import Axis, offsets_and_scales, positions_of, values_at
from ._mesh import Mesh

_N_DRAWS = 2**15  # a share of them is then right to 0.003
_N_VERTICES = 2000  # draws that start a mesh, so that it finds any 0.3% of the mass
_MESH_NODES = 32  # along each axis, before the mesh adapts
_TIE = 1e-7  # nats
_PLATEAU = 0.005  # the share of the mass at one level that a label must allow for
_NEGLIGIBLE = 5e-6  # the mass of a triangle, or under a step of a curve, left unsplit
_CURVE_ROUNDS = 40


class Marginal:
    """A distribution with seeded draws, seen through some `Axis` of each column.

    Parameters
    ----------
    distribution : Distribution
    order : list of int
        The axis of each of its columns.
    name : str or None
        Its class, if it is one of several.
    share : float
        The prior of that class.
    """

    def __init__(
        self,
        distribution: Distribution,
        order: Sequence[int],
        name: str | None = None,
        share: float = 1.0,
    ) -> None:
        self.distribution, self.order = distribution, list(order)
        self.name, self.share = name, share
        draws = read_numbers(distribution.sample(_N_DRAWS, random_state=0)).values
        self._draws = draws[:, np.argsort(order)].astype(np.float64)
        self._logs = distribution.logpdf(draws)

    def draws(self, axes: Sequence[Axis]) -> FloatArray:
        """Return the values of the draws."""
        offset, scale = offsets_and_scales(axes)
        return offset + scale * self._draws

    def draws_within(self, axes: Sequence[Axis], probability: float) -> FloatArray:
        """Return the values of those in the region of this probability."""
        logs = self._logs_on(axes)
        return self.draws(axes)[logs >= _quantile(logs, 1 - probability)]

    def _logs_on(self, axes: Sequence[Axis]) -> FloatArray:
        return self._logs + self._log_jacobian(axes, self.draws(axes))

    def _log_jacobian(self, axes: Sequence[Axis], values: FloatArray) -> Any:
        """Return the log of the model's volume in a unit of the positions."""
        total: Any = 0.0
        for axis, column in zip(axes, values.T, strict=False):
            if axis.is_log:
                total += np.log(10) * axis.positions(column) + np.log(np.log(10))
            if not axis.is_on_a_map:
                total -= np.log(abs(axis.scale))
        return total

    def log_density(self, axes: Sequence[Axis], positions: FloatArray) -> FloatArray:
        """Return the log density, per unit of the positions."""
        values = values_at(axes, positions)
        offset, scale = offsets_and_scales(axes)
        # Undoing a scaler or a logarithm must not round a node past a bound.
        rows = ((values - offset) / scale)[:, self.order]
        rows = rows.clip(*self.distribution.domain.bounds.T)
        return self.distribution.logpdf(rows) + self._log_jacobian(axes, values)

    def _keeps_regions(self, axes: Sequence[Axis]) -> bool:
        return not any(axis.is_log for axis in axes)

    def levels(
        self, axes: Sequence[Axis], probabilities: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return increasing log levels, and the probability above each.

        On a plateau no level encloses the probability asked for; it gets its own.
        """
        logs, levels = self._logs_on(axes), {}
        for asked in probabilities[::-1]:
            if self._keeps_regions(axes):
                level = self.distribution.region(asked).log_level
                level += self._log_jacobian(axes, self._draws[:0])
            else:
                level = _quantile(logs, 1 - asked)
            # A log axis cannot show the mass below 0, and the rest may be too little.
            is_off = level == -np.inf
            level = logs[logs > level].min() if is_off else level
            is_off = is_off or float(np.mean(abs(logs - level) < _TIE)) > _PLATEAU
            enclosed = round(np.mean(logs > level - _TIE), 2)
            levels[level - _TIE] = enclosed if is_off else asked
        return np.array(list(levels)), np.array(list(levels.values()))

    def nodes(self, axis: Axis, n_nodes: int) -> FloatArray:
        """Return positions between which the density of one column is straight."""
        draws = axis.positions(self.draws([axis])[: n_nodes // 2, 0])
        x = np.union1d(axis.nodes(n_nodes), draws.clip(*axis.limits))
        y = np.exp(self.log_density([axis], x[:, None]))
        steps = np.arange(len(x) - 1)
        for _ in range(_CURVE_ROUNDS):
            middles = (x[steps] + x[steps + 1]) / 2
            found = np.exp(self.log_density([axis], middles[:, None]))
            errors = abs(found - (y[steps] + y[steps + 1]) / 2) * np.diff(x)[steps]
            cut = errors > _NEGLIGIBLE
            if not cut.any():
                break
            after = steps[cut] + 1
            x, y = np.insert(x, after, middles[cut]), np.insert(y, after, found[cut])
            added = after + np.arange(len(after))
            steps = np.union1d(added - 1, added)
        return x

    def mesh(
        self, axes: Sequence[Axis], levels: FloatArray, probabilities: FloatArray
    ) -> Mesh:
        """Return a mesh that holds the contours, beyond the limits too."""
        draws = positions_of(axes, self.draws(axes))
        inside, grid = draws[self._logs_on(axes) > levels[0]], []
        for axis, column in zip(axes, inside.T, strict=True):
            low, high = axis.limits
            low, high = column.min(initial=low), column.max(initial=high)
            wider = [1.5 * low - high / 2, low, high, 1.5 * high - low / 2]
            grid.append(np.union1d(axis.nodes(_MESH_NODES), np.clip(wider, *axis.ends)))
        # Each is about as large, for a normal density, as any other.
        least_areas = _NEGLIGIBLE * np.maximum(1 - probabilities, 0.01) / np.exp(levels)
        return Mesh(
            lambda positions: self.log_density(axes, positions),
            grid,
            draws[:_N_VERTICES],
            levels,
            least_areas,
        )


def _quantile(logs: FloatArray, share: float) -> float:
    return float(np.quantile(logs, share, method="lower"))
