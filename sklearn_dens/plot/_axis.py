"""One column as it is drawn: its units, its scale and the range that is shown."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.resolution import usual_gap
from .._data.sphere import TURN
from .._typing import FloatArray
from ..distributions import circular_mean
from . import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DAY = 86_400.0
_TIME_UNITS = {"day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
_MINUS = "\N{MINUS SIGN}"
_MARGIN = 0.05  # of the width of what is framed, as in matplotlib
_REACH = 0.75  # of the bulk's width; anything farther off would squash the picture
_N_SEAMS = 8  # places where a circle may be cut open


class Axis(NamedTuple):
    """An axis whose ticks show ``offset + scale * (the model's column)``.

    A *position* is what is even along the page: that value, or its logarithm.

    Attributes
    ----------
    column : int
        The position of the model's column.
    label : str
    kind : str
        "number", "date", "duration", "category", "latitude" or "longitude".
    offset, scale : float
    bounds : (float, float)
        The values beyond which there is no density.
    period : float
        A full turn of the values, or 0.
    is_signed : bool
        Whether angles are written from minus half a turn, and not from 0.
    unit : str
        That of a time.
    is_log : bool
    limits : (float, float)
        The positions that are shown.
    start : float
        Where the one turn that is drawn begins.
    """

    column: int
    label: str = ""
    kind: str = "number"
    offset: float = 0.0
    scale: float = 1.0
    bounds: tuple[float, float] = (-math.inf, math.inf)
    period: float = 0.0
    is_signed: bool = False
    unit: str = ""
    is_log: bool = False
    limits: tuple[float, float] = (-math.inf, math.inf)
    start: float = 0.0

    @property
    def is_on_a_map(self) -> bool:
        """Whether it is always in degrees, and its density always per steradian."""
        return self.kind in ("latitude", "longitude")

    def converted(self, offset: float, scale: float) -> Axis:
        """Return the axis of ``offset + scale * values``."""
        low, high = sorted(offset + scale * end for end in self.bounds)
        return self._replace(
            offset=offset + scale * self.offset,
            scale=scale * self.scale,
            bounds=(low, high),
            period=float(f"{abs(scale) * self.period:.14g}"),  # undo the rounding
        )

    def in_time_units(self, seconds: FloatArray) -> Axis:
        """Return matplotlib's dates, or durations in a unit that suits typical ones."""
        if self.kind == "date" and not self.period:
            from matplotlib.dates import date2num

            epoch = float(date2num(np.datetime64(0, "s")))
            return self.converted(epoch, 1 / DAY)._replace(unit="day")
        size = self.period or np.quantile(np.abs(seconds), 0.9)
        unit = next((u for u, n in _TIME_UNITS.items() if size > 2 * n), "second")
        return self.converted(0, 1 / _TIME_UNITS[unit])._replace(
            label=f"{self.label} ({unit}s)", kind="duration", unit=unit
        )

    def positions(self, values: FloatArray) -> FloatArray:
        """Return where values lie; on a log scale, ``-inf`` unless positive."""
        if self.is_log:
            with np.errstate(divide="ignore"):
                return np.log10(np.maximum(values, 0))
        if self.period:
            return self.start + (values - self.start) % self.period
        return values

    def values(self, positions: FloatArray) -> FloatArray:
        """Return the values at positions."""
        return 10.0**positions if self.is_log else positions

    @property
    def ends(self) -> FloatArray:
        """The positions between which the density is drawn."""
        if self.period:
            return self.start + np.array([0, self.period])
        return self.positions(np.array(self.bounds))

    def framed(
        self, draws: FloatArray, wanted: FloatArray, tail: float, zoom: float
    ) -> Axis:
        """Set the limits around the bulk of `draws`, and the `wanted` values near it.

        The bulk leaves out a share `tail` at each end. A circle is shown whole, unless
        the limits would span less than a share `zoom` of it.
        """
        axis = self._cut_opposite(draws) if self.period else self
        bulk, near = axis.positions(draws), axis.positions(wanted)
        if not np.isfinite(bulk).any():
            raise ValueError(f"scale='log' needs positive values of {self.label!r}.")
        low, high = np.quantile(bulk[np.isfinite(bulk)], [tail, 1 - tail])
        reach = _REACH * (high - low)
        near = near[(low - reach <= near) & (near <= high + reach)]
        low, high = near.min(initial=low), near.max(initial=high)
        margin = _MARGIN * (high - low or max(1, abs(low)))
        if not self.is_log:  # a draw of a count stands for half a step on each side
            margin = max(margin, 0.6 * usual_gap(np.unique(bulk)))
        # A bound that is almost in sight is shown.
        first, last = axis.ends
        low = first if low - first < 2 * margin else low - margin
        high = last if last - high < 2 * margin else high + margin
        if self.period and high - low > zoom * self.period:
            axis = self._cut_at_a_seam(draws)
            low, high = axis.ends
        return axis._replace(limits=(low, high))

    @property
    def _first_angle(self) -> float:
        return -self.period / 2 if self.is_signed else 0.0

    def _cut_opposite(self, draws: FloatArray) -> Axis:
        """Start half a turn before the mean direction."""
        mean = self._as_written(float(circular_mean(draws, self.period)))
        return self._replace(start=mean - self.period / 2)

    def _cut_at_a_seam(self, draws: FloatArray) -> Axis:
        """Start as angles are written, unless that cuts a peak and a gap would not."""
        step = self.period / _N_SEAMS
        seams = np.rint((draws - self._first_angle) / step) % _N_SEAMS
        counts = np.bincount(seams.astype(np.intp), minlength=_N_SEAMS)
        cuts_a_peak = counts[0] > max(counts.mean(), _N_SEAMS * counts.min())
        return self._replace(
            start=self._first_angle + cuts_a_peak * counts.argmin() * step
        )

    def nodes(self, n_nodes: int) -> FloatArray:
        """Return even positions between the limits."""
        return np.linspace(*self.limits, n_nodes)

    def set_up(self, ax: Axes, which: str) -> None:
        """Give the "x" or "y" axis this scale, its ticks, and at least these limits."""
        shown = self.values(np.array(self.limits))
        if ax.has_data() or not getattr(ax, f"get_autoscale{which}_on")():
            shown = np.append(shown, getattr(ax, f"get_{which}lim")())
        if self.is_log:
            ax.set(**{f"{which}scale": "log"})
            shown = shown[shown > 0]
        ax.set(**{f"{which}lim": (shown.min(), shown.max())})
        self.set_ticks(getattr(ax, f"{which}axis"))

    def set_ticks(self, ticks: Any) -> None:
        """Have a matplotlib axis write dates, angles and powers of ten legibly."""
        from matplotlib import dates, ticker

        low, high = self.limits
        turn = 180.0 if self.kind == "latitude" else self.period
        if self.kind == "date":
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            ticks.axis_date()
            ticks.set_major_locator(locator)
            ticks.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif self.is_log and max(-low, high, high - low) < 5:  # short enough to write
            _style.plain_log_ticks(ticks, high - low)
        elif math.isclose(turn, TURN) and high - low > turn / 2:
            ticks.set_major_locator(ticker.MultipleLocator(TURN / 4))
            ticks.set_major_formatter(self._quarter_name)
        elif turn and turn % 1 == 0:  # or round numbers would not stay so as they wrap
            if turn % 12 == 0 and high - low > turn / 2:
                ticks.set_major_locator(ticker.MultipleLocator(turn / 4))
            ticks.set_major_formatter(self._angle_name)

    def _as_written(self, angle: float) -> float:
        first = self._first_angle
        if self.period and not first <= angle <= first + self.period:
            angle = first + (angle - first) % self.period
        return round(angle, 10) + 0.0  # never -0

    def _quarter_name(self, angle: float, _: int | None = None) -> str:
        quarters = round(4 * self._as_written(angle) / TURN)
        return _MINUS * (quarters < 0) + ("0", "π/2", "π", "3π/2", "2π")[abs(quarters)]

    def _angle_name(self, angle: float, _: int | None = None) -> str:
        angle = self._as_written(angle)
        if not self.is_on_a_map:
            return f"{angle:.8g}".replace("-", _MINUS)
        sides = "SN" if self.kind == "latitude" else "WE"
        return f"{abs(angle):.8g}°{sides[int(angle > 0)] if angle % 180 else ''}"


def offsets_and_scales(axes: Sequence[Axis]) -> FloatArray:
    """Return the two rows that turn a model's rows into values."""
    return np.array([(axis.offset, axis.scale) for axis in axes]).T


def positions_of(axes: Sequence[Axis], values: FloatArray) -> FloatArray:
    """Return where rows lie on the axes."""
    return np.column_stack(list(map(Axis.positions, axes, values.T)))


def values_at(axes: Sequence[Axis], positions: FloatArray) -> FloatArray:
    """Return the rows at positions on the axes."""
    return np.column_stack(list(map(Axis.values, axes, positions.T)))
