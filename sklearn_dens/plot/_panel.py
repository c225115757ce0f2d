"""The densities on one pair of matplotlib axes, and the frame around them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._typing import FloatArray
from ._axis import Axis, positions_of
from ._curves import curve_nodes
from ._marginal import Marginal
from ._view import Rows, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_MASS = 0.995  # that a curve's frame is made for
_MOST_LEFT_OUT = 0.01  # of the mass, at each end of an axis
_LIGHT_ROWS = 0.001  # of the weight, at each end of an axis
# By the number of axes, the share of a circle below which only that arc is shown.
_ZOOM = {1: 0.2, 2: 0.5}
_CORNERS = {  # in quarters of the frame
    "upper right": (3, 3),
    "upper left": (0, 3),
    "lower right": (3, 0),
    "lower left": (0, 0),
}


class Panel(NamedTuple):
    """One or two axes, and the density of each class on them, or just one."""

    axes: Sequence[Axis]
    marginals: Sequence[Marginal]

    @classmethod
    def framed(
        cls, view: View, columns: list[int], scales: Sequence[str], outermost: float
    ) -> Panel:
        """Frame the region of probability `outermost`, and the rows near it."""
        axes = list(map(view.axis, columns, scales))
        marginals = view.marginals(axes)
        draws = np.vstack([each.draws for each in marginals])
        inside = np.vstack([each.draws_within(outermost) for each in marginals])
        tail = min(_MOST_LEFT_OUT, 1 - outermost) / len(marginals)
        for j, axis in enumerate(axes):
            wanted = inside[:, j]
            if (rows := view.rows_on([axis])) is not None:
                wanted = np.append(wanted, _values_that_count(rows))
            axes[j] = axis.framed(draws[:, j], wanted, tail, _ZOOM[len(axes)])
        return cls(axes, marginals)

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes, if the densities are a classifier's."""
        return [each.name for each in self.marginals if each.name is not None] or None

    def per_class(self, items: list[Any]) -> Any:
        """Return an item for each class, or the only one if there are no classes."""
        return items[0] if self.classes is None else items

    @property
    def density_label(self) -> str:
        """The name of a curve's height."""
        unit = "decade" if self.axes[0].is_log else self.axes[0].unit
        name = f"Density per {unit}" if unit else "Density"
        return name if self.classes is None else f"{name}, times the prior"

    def grid(self, n_nodes: int) -> list[FloatArray]:
        """Return even positions along each axis, and any more that a curve needs."""
        if len(self.axes) == 2:
            return [axis.nodes(n_nodes) for axis in self.axes]
        nodes = (curve_nodes(each, self.axes[0], n_nodes) for each in self.marginals)
        return [reduce(np.union1d, nodes)]

    def tabulate(self, n_nodes: int) -> tuple[list[FloatArray], FloatArray]:
        """Return the values of a `grid`, and the density of all classes there."""
        grid = self.grid(n_nodes)
        return list(map(Axis.values, self.axes, grid)), self.densities(grid).sum(axis=0)

    def densities(self, grid: Sequence[FloatArray]) -> FloatArray:
        """Return each density, times its share, on a grid of positions."""
        nodes = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1)
        flat = nodes.reshape(-1, len(grid))
        each = [m.share * np.exp(m.log_density(flat)) for m in self.marginals]
        return np.reshape(each, (-1, *nodes.shape[:-1]))

    def set_up(self, ax: Axes) -> None:
        """Give `ax` the scales, the ticks and the limits."""
        for axis, which in zip(self.axes, "xy", strict=False):
            axis.set_up(ax, which)
        if [axis.kind for axis in self.axes] == ["longitude", "latitude"]:
            # Shapes are true at the middle latitude, or as near it as a map allows.
            ax.set_aspect(
                1 / max(np.cos(np.radians(np.mean(self.axes[1].limits))), 0.2)
            )

    def corners(self) -> list[str]:
        """Return places for text, the emptiest first; matplotlib ignores contours."""
        low, high = np.array([axis.limits for axis in self.axes]).T
        draws = np.vstack([each.draws for each in self.marginals])
        positions = positions_of(self.axes, draws)
        quarters, d = np.floor(4 * (positions - low) / (high - low)), len(self.axes)
        return sorted(
            list(_CORNERS)[: 2 * d],  # a curve leaves only the upper ones free
            key=lambda name: np.all(quarters == _CORNERS[name][:d], axis=1).sum(),
        )

    def shows(self, rows: Rows) -> np.ndarray:
        """Return which rows lie within the limits."""
        inside = np.ones(len(rows.values), dtype=bool)
        for axis, column in zip(self.axes, rows.values.T, strict=True):
            positions = axis.positions(column)
            inside &= (axis.limits[0] <= positions) & (positions <= axis.limits[1])
        return inside


def check_scales(scale: str | Sequence[str], n_axes: int) -> list[str]:
    """Return the name of a scale for each axis."""
    scales = np.ravel(np.array(scale, dtype=object)).tolist()
    if len(scales) not in (1, n_axes):
        raise ValueError(
            f"scale must be 'linear', 'log' or {n_axes} of these, got {scale!r}."
        )
    return scales * (n_axes // len(scales))


def _values_that_count(rows: Rows) -> FloatArray:
    """Leave out the ends that together weigh less than half of an average row."""
    values = rows.values[:, 0]
    if rows.weights is None:
        return values
    order = values.argsort()
    shares = rows.weights[order] / rows.weights.sum()
    beyond = np.minimum(shares.cumsum(), shares[::-1].cumsum()[::-1])
    return values[order[beyond > min(_LIGHT_ROWS, 0.5 / len(values))]]
