"""Draw the data: bars under a curve, and markers among contours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.resolution import usual_gap
from .._data.robust import quantiles
from .._typing import FloatArray
from . import _style
from ._axis import positions_of, values_at
from ._panel import Panel
from ._view import Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

BAR_STYLE: dict[str, Any] = {"color": "0.84", "edgecolor": "white", "linewidth": 0.6}

_MAX_MARKERS = 5000  # more would be a blot, and a heavy file
_MAX_BARS = 80  # each then about five pixels wide
_FEW_MARKERS = 200  # that are drawn at full strength
_MARKER_AREAS = (0.02, 6.0)  # of a typical one; smaller would not show


def draw_rows(ax: Axes, panel: Panel, rows: Rows, size: float = 12.0) -> Any:
    """Draw the rows, in the colours of their classes if those are known."""
    from matplotlib.colors import to_rgba_array

    if len(panel.axes) == 1:
        return _draw_bars(ax, panel, rows)
    positions = positions_of(panel.axes, rows.values)
    rows = rows._replace(values=values_at(panel.axes, positions))
    rows = rows.take(np.isfinite(positions).all(axis=1))
    colors = to_rgba_array([*_style.colors(len(panel.marginals)), "0.2"])
    shades = "0.2" if rows.codes is None else colors[rows.codes]
    return scatter_rows(ax, rows.values, shades, rows.weights, size)


def note_hidden_rows(ax: Axes, panel: Panel, rows: Rows) -> None:
    """Say how much of the data lies beyond the frame."""
    from matplotlib.offsetbox import AnchoredText

    hidden = ~panel.shows(rows)
    if rows.weights is None:
        count = hidden.sum()
        amount = f"{count:,} row{'s' * int(count > 1)}" if count else ""
    else:
        share = np.average(hidden, weights=rows.weights)
        amount = f"{share:.1%} of the weight" if share >= 0.001 else ""
    if amount:
        style = {"fontsize": "x-small", "color": "0.4", **_style.halo()}
        place = panel.corners()[panel.classes is not None]  # after the legend
        note = f"{amount} beyond the axes"
        ax.add_artist(AnchoredText(note, place, pad=0, prop=style, frameon=False))


def _draw_bars(ax: Axes, panel: Panel, rows: Rows) -> Any:
    (axis,), shown = panel.axes, panel.shows(rows)
    if not shown.any():
        return None
    x = axis.positions(rows.values[:, 0])
    weights = np.ones(len(x)) if rows.weights is None else rows.weights
    edges = histogram(x[shown], weights[shown])[1].clip(*axis.ends)

    def heights(members: Any) -> FloatArray:
        totals = np.histogram(x[members], edges, weights=weights[members])[0]
        return totals / (np.diff(edges) * (weights[members].sum() or 1))

    ends = axis.values(edges)
    if rows.codes is None:
        bars = ends[:-1], heights(slice(None)), np.diff(ends)
        return ax.bar(*bars, align="edge", **BAR_STYLE)
    colors = _style.colors(len(panel.marginals))
    style: dict[str, Any] = {"fill": True, "alpha": 0.2, "linewidth": 0}
    return [
        ax.stairs(each.share * heights(rows.codes == k), ends, color=colors[k], **style)
        for k, each in enumerate(panel.marginals)
    ]


def scatter_rows(
    ax: Axes,
    rows: FloatArray,
    colors: Any,
    weights: FloatArray | None = None,
    size: float = 12.0,
) -> PathCollection:
    """Mark the rows, or a sample of many, more faintly the more there are.

    A marker's area shows its weight.
    """
    shares = np.ones(len(rows)) if weights is None else weights / weights.max()
    areas = shares * shares.sum() / (shares @ shares or 1)
    kept = np.flatnonzero(areas > _MARKER_AREAS[0])
    if len(kept) > _MAX_MARKERS:
        kept = np.random.default_rng(0).choice(kept, _MAX_MARKERS, replace=False)
    areas = areas[kept].clip(*_MARKER_AREAS)
    strength = (_FEW_MARKERS / max(areas.sum(), _FEW_MARKERS)) ** 0.35
    return ax.scatter(
        rows[kept, 0],
        rows[kept, 1],
        s=size * strength * areas,
        c=colors if isinstance(colors, str) else colors[kept],
        alpha=0.6 * strength,
        linewidths=0,
    )


def histogram(
    values: FloatArray, weights: FloatArray | None, period: float = 0.0
) -> tuple[FloatArray, FloatArray]:
    """Return heights and edges. Bars are whole rounding steps wide, or they alias."""
    distinct = np.unique(values)
    span = period or distinct[-1] - distinct[0] or max(1.0, 1e-9 * abs(distinct[0]))
    step = max(usual_gap(distinct) or span, 1e-9 * span)
    lower, upper = quantiles(values[:, None], weights, (0.25, 0.75))[:, 0]
    # Half Freedman and Diaconis's width, so that the bars show what the curve hides.
    fewest = np.clip(np.sqrt(len(values)), 8, _MAX_BARS / 2)
    width = np.clip(
        (upper - lower) / len(values) ** (1 / 3), span / _MAX_BARS, span / fewest
    )
    width = max(1, round(width / step)) * step
    first = distinct[0] - step / 2
    if period:
        n_steps = round(period / step)
        counts = np.arange(1, _MAX_BARS + 1)
        if n_steps < 10 * _MAX_BARS:
            counts = counts[n_steps % counts == 0]
        n_bars = counts[np.abs(counts - period / width).argmin()]
        edges = np.linspace(first, first + period, n_bars + 1)
        values = first + (values - first) % period
    else:
        edges = first + width * np.arange((distinct[-1] - first) // width + 2)
    return np.histogram(values, edges, weights=weights, density=True)
