"""The picture of a density of angles, around its circle."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._checks import check_number
from .._data.sphere import TURN
from .._typing import FloatArray
from . import _style
from ._panel import Panel
from ._rows import BAR_STYLE, histogram
from ._view import Rows, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NODES = 1440  # four a degree
_RADIAN_TICKS = ("0", "π/4", "π/2", "3π/4", "π", "5π/4", "3π/2", "7π/4")


class PolarDensityDisplay:
    """A density of angles around its circle, over a rose of the data.

    The radius is the square root of the density, so that area is probability.
    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    angles : ndarray of shape (n_nodes,)
        Increasing nodes over one period.
    density : ndarray of shape (n_nodes,)
        The density at the nodes, per unit of the period.
    period : float
        A full turn.
    label : str
        The name of the angle.
    X : ndarray of shape (n_samples, 1), default=None
        Angles to draw.
    sample_weight : ndarray of shape (n_samples,), default=None
        Their weights in the rose.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    data_ : matplotlib BarContainer or None
        The rose.
    ax_ : matplotlib PolarAxes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn_dens import VonMisesFit
    >>> from sklearn_dens.plot import PolarDensityDisplay
    >>> hours = [[22.5], [23.0], [0.5], [1.0], [3.0]]
    >>> model = VonMisesFit(period=24).fit(hours)
    >>> PolarDensityDisplay.from_estimator(model, hours).period
    24.0
    """

    def __init__(
        self,
        *,
        angles: FloatArray,
        density: FloatArray,
        period: float,
        label: str,
        X: FloatArray | None = None,
        sample_weight: FloatArray | None = None,
    ) -> None:
        self.angles = angles
        self.density = density
        self.period = period
        self.label = label
        self.X = X
        self.sample_weight = sample_weight

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        period: float | None = None,
        clockwise: bool | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted density of one column of angles.

        Parameters
        ----------
        estimator : estimator
            A fitted density with ``score_samples``, such as `VonMisesFit` or a
            periodic `ParzenKDE`, alone or in a pipeline or a search.
        X : array-like of shape (n_samples, 1), default=None
            Angles to draw as a rose. A frame's column name labels the plot.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.
        period : float, default=None
            A full turn, for an estimator that has no period of its own.
        clockwise : bool, default=None
            True starts at the top, like a compass or a clock, and False runs
            anticlockwise from the right. None is False for radians only.
        ax : matplotlib PolarAxes, default=None
            Where to draw. None makes a new figure.
        **kwargs
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : PolarDensityDisplay
        """
        view = View(estimator, X, None, sample_weight)
        columns = view.columns(None)
        if len(columns) != 1:
            raise ValueError(
                f"estimator must be a density of one column, got {len(columns)}. "
                "DensityDisplay draws two."
            )
        own = view.axes[columns[0]].period
        turn = own if period is None else check_number("period", period, 0, above=True)
        if not turn or (own and not np.isclose(turn, own, atol=0)):
            raise ValueError(
                f"period must be {own or 'given'} for this "
                f"{type(view.models[0]).__name__}, got {period!r}."
            )
        axis = view.axes[columns[0]]._replace(period=turn)
        if axis.kind in ("date", "duration"):
            axis = axis.in_time_units(np.array([turn]))
        rows = view.rows_on([axis])
        if rows is None and None in view.distributions:
            # A density without a distribution is searched for its mass around rows.
            view.rows = Rows(np.linspace(0, turn, _NODES)[:, None])
        axis = axis._replace(limits=(0, axis.period))
        (angles,), density = Panel([axis], view.marginals([axis])).tabulate(_NODES)
        display = cls(
            angles=angles,
            density=density,
            period=axis.period,
            label=axis.label,
            X=None if rows is None else rows.values % axis.period,
            sample_weight=None if rows is None else rows.weights,
        )
        return display.plot(ax, clockwise=clockwise, **kwargs)

    def plot(
        self, ax: Axes | None = None, *, clockwise: bool | None = None, **kwargs: Any
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib PolarAxes, default=None
            Where to draw. None makes a new figure.
        clockwise : bool, default=None
            True starts at the top, like a compass or a clock, and False runs
            anticlockwise from the right. None is False for radians only.
        **kwargs
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : PolarDensityDisplay
        """
        from matplotlib.projections.polar import PolarAxes

        ax = _style.axes_or_new(ax, "polar")
        if not isinstance(ax, PolarAxes):
            raise TypeError(
                "ax must be polar, as from plt.subplot(projection='polar'), "
                f"got {type(ax).__name__}."
            )
        self.ax_, self.figure_ = ax, ax.figure
        to_radians = TURN / self.period
        self.data_ = None
        if self.X is not None:
            heights, edges = histogram(self.X[:, 0], self.sample_weight, self.period)
            starts, widths = edges[:-1] * to_radians, np.diff(edges) * to_radians
            self.data_ = ax.bar(
                starts, np.sqrt(heights), widths, align="edge", **BAR_STYLE
            )
        outline = self.angles * to_radians, np.sqrt(self.density)
        (self.line_,) = ax.plot(*outline, **_style.with_defaults(kwargs, linewidth=2))
        ax.fill_between(*outline, color=self.line_.get_color(), alpha=0.12, linewidth=0)

        in_radians = bool(np.isclose(to_radians, 1))
        clockwise = not in_radians if clockwise is None else clockwise
        ax.set_theta_zero_location("N" if clockwise else "E")
        ax.set_theta_direction(-1 if clockwise else 1)
        ticks = _ticks(self.period)
        names = _RADIAN_TICKS if in_radians else [f"{tick:g}" for tick in ticks]
        ax.set_xticks(ticks * to_radians, names)
        ax.set_ylim(0, 1.05 * ax.dataLim.ymax)
        # Rings at a round density, and at half of its radius.
        outer = float(f"{0.7 * ax.dataLim.ymax**2:.1g}")
        rings = outer / np.array([4, 1])
        ax.set_yticks(np.sqrt(rings), [f"{ring:g}" for ring in rings], fontsize="small")
        ax.set_rlabel_position(np.degrees(outline[0][self.density.argmin()]))
        ax.set_axisbelow(True)
        ax.grid(color="0.88")
        ax.set_xlabel(self.label, **_style.PLAIN_TEXT)
        return self


def _ticks(period: float) -> FloatArray:
    """Divide a turn into whole units if it can be, and otherwise into eighths."""
    counts = [count for count in (8, 12, 10, 7, 6, 5, 4) if period % count == 0]
    return np.linspace(0, period, counts[0] if counts else 8, endpoint=False)
